"""One view for each result: its document, its JSON record and its rows. None knows a format."""

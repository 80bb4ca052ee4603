"""Text and pictures of results. Nothing is computed here."""

"""Pictures, drawn by matplotlib, which is an optional extra."""

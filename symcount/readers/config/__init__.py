"""Hugging Face configs."""

"""All terminal output."""

"""One run on this machine, and its outcome."""

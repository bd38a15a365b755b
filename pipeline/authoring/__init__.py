"""The work on data that comes before a run."""

"""The work directory: history, lineage, versions and clean-up."""

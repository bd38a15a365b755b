"""Molecules in SDF files."""

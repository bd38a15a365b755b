"""Runs and endpoints on Vertex AI."""

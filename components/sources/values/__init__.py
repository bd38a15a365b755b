"""From values as people write them to canonical rows."""

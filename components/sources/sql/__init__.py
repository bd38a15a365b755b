"""A task's BigQuery SQL: what it reads, where its columns come from, and the local engine."""

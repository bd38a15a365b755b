"""ML Metadata's tables, where it has no call for what we need."""

import contextlib
import sqlite3


def number_executions_above(database: str, number: int) -> None:
    """Later executions get higher ids. TFX names each output folder after one."""
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        row = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'Execution'")
        if number > max((last for (last,) in row), default=0):
            connection.execute("DELETE FROM sqlite_sequence WHERE name = 'Execution'")
            connection.execute("INSERT INTO sqlite_sequence VALUES ('Execution', ?)", [number])

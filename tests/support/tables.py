"""Small tasks and files for the tests of tables."""

from dataclasses import dataclass

from components.sources.table.source import TableSource
from modules.task import Task


@dataclass
class Read:
    rows: list
    rejects: list
    filtered: int

    def __getitem__(self, column):
        return [row[column] for row in self.rows]

    @property
    def reasons(self):
        return [(reject.position, reject.reason) for reject in self.rejects]


def make_task(features, label=None, **source):
    label = {"column": "y", "type": "number", **(label or {})}
    return Task.model_validate(
        {"name": "test", "label": label, "features": {"columns": features}, "source": source}
    )


def read_source(source):
    chunks = list(source.chunks())
    assert [chunk.id for chunk in chunks] == sorted({chunk.id for chunk in chunks})
    return Read(
        [row for chunk in chunks for row in chunk.rows.to_pylist()],
        [reject for chunk in chunks for reject in chunk.rejects],
        sum(chunk.filtered for chunk in chunks),
    )


def read(path, features, purpose="prediction", label=None, **source):
    return read_source(TableSource(make_task(features, label, **source), str(path), purpose))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path

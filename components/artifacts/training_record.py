"""What a version keeps of its training data, against which all later data is checked."""

import contextlib
from typing import NamedTuple

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorflow.errors import NotFoundError
from tensorflow_metadata.proto.v0 import schema_pb2

from components.artifacts import statistics, versions
from components.artifacts.statistics import StatisticsList
from components.base import storage
from modules.errors import InputError

EXTRA_FOLDER = "assets.extra"
_STATISTICS, _SCHEMA = "statistics.pb", "schema.pbtxt"


class TrainingRecord(NamedTuple):
    statistics: StatisticsList
    # The rules in force. Release 0.1.0 kept none.
    schema: schema_pb2.Schema

    @classmethod
    def of_version(cls, version_dir: str) -> "TrainingRecord":
        folder = storage.join(version_dir, EXTRA_FOLDER)
        path, rules = storage.join(folder, _STATISTICS), schema_pb2.Schema()
        with contextlib.suppress(DecodeError, NotFoundError, text_format.ParseError):
            described = statistics.read(path)
            if _SCHEMA in storage.list_names(folder):
                text_format.Parse(storage.read_bytes(storage.join(folder, _SCHEMA)).decode(), rules)
            if described.datasets:  # An emptied file parses.
                return cls(described, rules)
        raise InputError(
            f"{storage.shown(path)} is missing or damaged. Use `tfxpress rollback`, or run with"
            " --replace-served."
        )

    def write(self, artifact_uri: str) -> None:
        """Pusher copies it into the version."""
        folder = storage.join(artifact_uri, versions.RECORDS_FOLDER)
        storage.write_bytes(storage.join(folder, _STATISTICS), self.statistics.SerializeToString())
        rules = text_format.MessageToString(self.schema, as_utf8=True)
        storage.write_bytes(storage.join(folder, _SCHEMA), rules.encode())

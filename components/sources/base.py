"""What every source of rows yields, whatever it reads.

Rows are flat Arrow columns in one canonical form, so that no later step knows the source:

| Kind           | Arrow type | Value                                           |
|----------------|------------|-------------------------------------------------|
| number         | float64    | In float32's range. NaN and infinity are null.  |
| category, text | string     | As typed, without surrounding spaces.           |
| boolean        | string     | `true` or `false`                               |
| date           | string     | `2020-01-31`                                    |
| timestamp      | string     | `2020-01-31 23:59:59`, in UTC                   |
| categories     | list       | Of strings: sorted, each once, none null.       |
| vector         | list       | Of float64, none null.                          |

Null is the only missing value: an empty string or list never occurs.
"""

import abc
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pyarrow as pa

from modules.task import Task
from modules.task.section import Kind

if TYPE_CHECKING:
    import apache_beam as beam

# A chunk ends at whichever comes first, which bounds memory for long text and wide tables.
CHUNK_ROWS = 131_072
CHUNK_BYTES = 32 * 2**20
# An int64 column in every chunk: the row's number in its file, counting from 1.
ROW_NUMBER = "__row_number__"
# The kinds that are lists, and the kind of their items.
ITEM_KINDS: dict[str, Kind] = {"categories": "category", "vector": "number"}


def arrow_type(kind: Kind) -> pa.DataType:
    if item := ITEM_KINDS.get(kind):
        return pa.list_(arrow_type(item))
    return pa.float64() if kind == "number" else pa.string()


class Reject(NamedTuple):
    file: str
    position: str  # As a person would look for it: "line 12", "record 3".
    reason: str
    text: str = ""


def reject_lines(rejects: Sequence[Reject]) -> bytes:
    """As JSON Lines."""
    return "".join(f"{json.dumps(reject._asdict())}\n" for reject in rejects).encode()


@dataclass(frozen=True)
class Chunk:
    """Rows read = rows + rejects + filtered."""

    # Unique, safe in a file name, the same on every run, and sorting in the input's order.
    id: str
    file: str
    rows: pa.RecordBatch
    rejects: Sequence[Reject] = field(default_factory=list)
    filtered: int = 0


class Source(abc.ABC):
    """Rows at one location. Picklable; making one touches neither disk nor network.

    For training, the task's query and row limit apply and every column but the key must exist.
    For prediction the row limit does not apply, the query only computes the features that the
    input lacks, and the key and carried columns may be absent.
    """

    # Files of the evaluation data, which training leaves out.
    held_out: Sequence[str] = ()

    def __init__(self, task: Task, location: str, purpose: Literal["training", "prediction"]):
        self.task = task
        self.location = location
        self.for_training = purpose == "training"
        self.columns = task.training_columns if self.for_training else task.prediction_columns
        self.window = task.source.window if self.for_training else None
        self.row_limit = task.source.limit if self.for_training else None

    def announce(self, note: Callable[[str], None]) -> None:  # noqa: B027
        """Says what reading will cost or skip, if anything."""

    def files(self) -> Sequence[str]:
        """Every file, local or gs://, that reading would open. Lists, and reads nothing."""
        return []

    def file_parts(self) -> Sequence[tuple[Sequence[str], Any]]:
        """Each part after its local files, if its rows follow from those alone.

        The ids of a part's chunks then begin with its place in this list, as six digits.
        """
        return []

    def recipe_of(self, part: Any) -> object:
        """What decides the rows of one of `file_parts`, beside its files and the task."""
        return None

    def row_columns(self) -> list[str] | None:
        """If the query multiplies rows, the columns that all copies of a row share."""
        return None

    def query_kinds(self) -> dict[str, Kind]:
        """The kinds that the query's input columns are read as."""
        return {}

    @abc.abstractmethod
    def version(self) -> str:
        """Changes whenever the data does. Raises InputError if there is nothing to read."""

    @abc.abstractmethod
    def parts(self) -> Sequence[Any]:
        """Picklable pieces of work that can be read independently, in the input's order."""

    @abc.abstractmethod
    def read_part(self, part: Any) -> Iterator[Chunk]:
        """Streams one part."""

    def chunks(self) -> Iterator[Chunk]:
        """Every chunk, in this process and without Beam."""
        for part in self.parts():
            yield from self.read_part(part)

    def spread(self) -> "beam.PTransform | None":
        """The parts as a PCollection, for a step that takes all of a part's chunks together."""
        return None

    def read(self) -> "beam.PTransform":
        """Every chunk, as a PCollection."""
        import apache_beam as beam  # Slow to import, and `init` and `query` do without it.

        return (self.spread() or beam.Create(self.parts())) | beam.FlatMap(self.read_part)

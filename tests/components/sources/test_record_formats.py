"""Molecules of one's own, and a format from outside, through the seam of record formats."""

import io
import pickle

import apache_beam as beam
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to
from rdkit import Chem

from components.base.beam_setup import beam_pipeline
from components.sources import open_source, record_formats
from components.sources.computed import with_computed_columns
from components.sources.record_formats import Extracted, FileFormat, record_format
from components.sources.sdf.files import record_texts
from components.sources.table.frames import FrameSource
from modules.errors import InputError
from modules.task.loading import load_task
from runners.streaming.lines import read_messages
from tests.fakes import bigquery as fake_bigquery
from tests.support.tables import make_task, read_source, write
from tfxpress.authoring import init

RECORDS = list(record_texts(load_task("molecules").source.sample))[:150]
SMILES = [Chem.MolToSmiles(Chem.MolFromMolBlock(record)) for record in RECORDS]
COUNTS = {"TotalC": "number", "Rings6": "number"}


def drafted(data, tmp_path, label):
    task = load_task(str(init(data, label=label, output=tmp_path / "t.toml", say=len)))
    return task, read_source(open_source(task, task.source.data, "training"))


def test_an_sdf_file_and_its_smiles_give_the_same_features(tmp_path):
    classes = ["Active", "ACTIVE", "inactive", "inactive", "inactive"] * 30
    fields = [f"> <assay>\n{name}\n\n$$$$" for name in classes]
    write(tmp_path / "a/x.sdf", "".join(map(str.replace, RECORDS, ["$$$$"] * 150, fields)))
    task, from_sdf = drafted(tmp_path / "a", tmp_path / "a", "assay")
    assert (task.source.format, task.key.column, task.label.positive) == ("sdf", "ID", "Active")
    assert set(from_sdf["assay"]) == {"Active", "inactive"} and "Energy" not in task.features.kinds

    table = pd.DataFrame({"structure": SMILES, "assay": classes})
    other, from_smiles = drafted(table, tmp_path, "assay")
    assert (other.source.smiles, other.split.columns) == ("structure", ["structure"])
    assert other.features.kinds == task.features.kinds and "Rings6" in task.features.kinds
    assert all(from_smiles[name] == from_sdf[name] for name in task.features.kinds)


def test_a_wrong_label_names_the_files_own_fields(tmp_path):
    with pytest.raises(InputError, match=r"x\.sdf: .*Did you mean 'Energy'"):
        drafted(write(tmp_path / "x.sdf", RECORDS[0]), tmp_path, "Enrgy")


def test_a_count_is_never_a_leak_and_short_codes_are_no_molecules(tmp_path):
    sizes = list(range(1, 41)) * 2
    table = {"side": ["N", "S", "CO", "NC"] * 20, "mol": ["C" * n for n in sizes], "y": sizes}
    task, _ = drafted(pa.table(table), tmp_path, "y")
    assert task.source.smiles == "mol" and {"side", "TotalC"} <= set(task.features.kinds)


@pytest.mark.parametrize("purpose", ["training", "prediction"])
def test_smiles_are_counted_alike_on_every_route(tmp_path, monkeypatch, purpose):
    smiles = ["c1ccccc1O", "C(", None, " CCO ", "c1ccccc1O"]
    table = pa.table({"s": smiles, "dose": [1.0, 2, 3, 4, 5], "y": [1.0] * 5})
    task = make_task({"dose": "number", **COUNTS}, smiles="s")
    task = task.model_copy(
        update={"cloud": task.cloud.model_copy(update={"project": "my-project"})}
    )
    table.to_pandas().to_csv(tmp_path / "a.csv", index=False)
    table.to_pandas().to_parquet(tmp_path / "a.parquet")
    with fake_bigquery.running(monkeypatch) as bigquery:
        bigquery.put("my-project.chemistry.assay", table, "US")
        places = [f"{tmp_path}/a.csv", f"{tmp_path}/a.parquet", "bq://my-project.chemistry.assay"]
        sources = [open_source(task, place, purpose) for place in places]
        sources.append(with_computed_columns(task, lambda t: FrameSource(t, table, purpose)))
        for found in map(read_source, pickle.loads(pickle.dumps(sources))):
            assert (found["dose"], found["TotalC"]) == ([1, 4, 5], [6, 2, 6])
            assert [place for place, _ in found.reasons] == ["row 2", "row 3"]

    requests, failures = [{"TotalC": 99} if s else {} for s in smiles], {}
    record_format(task.source).complete(task, requests, smiles, failures)
    assert set(failures) == {1, 2} and [requests[row]["TotalC"] for row in (0, 3)] == [6, 2]


def test_beam_reads_smiles_and_counts_can_stand_in_for_them(tmp_path):
    path = write(tmp_path / "a.csv", "s,TotalC,Rings6\nCCO,9,9\n,7,1\n,,\n")
    source = open_source(make_task(COUNTS, smiles="s"), str(path), "prediction")
    with beam_pipeline([]) as pipeline:
        counts = pipeline | source.read() | beam.FlatMap(lambda c: c.rows["TotalC"].to_pylist())
        assert_that(counts, equal_to([2, 7]))


class Words(FileFormat):
    """Records that end in a semicolon, whose one computed column is their length."""

    subject, computed_noun, suffixes = "a word", "length", (".words",)

    def computed(self, columns):
        return [name for name in columns if name == "length"]

    def extract(self, records, columns):
        lengths = [len(record) for record in records]
        return Extracted({"length": lengths}, list(range(len(lengths))), {})

    def features_for(self, records):
        return {"length": "number"}

    def source(self, task, location, purpose):
        records = list(self.read(location, "ascii"))
        table = pa.Table.from_pylist([self.stored_fields(record) for record in records])
        lengths = self.extract(records, ["length"]).columns["length"]
        return FrameSource(task, table.append_column("length", [lengths]), purpose)

    def read(self, location, encoding):
        with open(location, "rb") as file:
            yield from self.frame(file, location)

    def frame(self, stream, name):
        return iter(stream.read().decode().split(";")[:-1])

    def is_record(self, message):
        return not message.startswith(b"{")

    def stored_fields(self, record):
        return {"y": record.partition("=")[2]}


def test_a_further_format_needs_only_a_class_and_an_entry(tmp_path, monkeypatch):
    from modules.task.source import SourceSection
    from pipeline.authoring.draft import draft_task

    monkeypatch.setitem(record_formats.FILE_FORMATS, "words", f"{__name__}:Words")
    path = str(write(tmp_path / "a.words", "one=1.5;three=2.5;eleven=0.5;"))
    task = draft_task(path, "y", None, SourceSection()).task
    assert (task.source.format, task.features.kinds) == ("words", {"length": "number"})
    assert read_source(open_source(task, path, "training"))["length"] == [7, 9, 10]

    form, messages = record_format(task.source), []
    read_messages(io.BytesIO(b"ab;cde;"), messages.extend, records=form)
    assert [message.data for message in messages] == [b'{"words": "ab"}', b'{"words": "cde"}']
    requests = [{}]
    form.complete(task, requests, ["cde"], {})
    assert requests == [{"length": 3}]

import datetime
import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from components.artifacts import examples, survey
from components.sources.table.frames import FrameSource
from modules import preprocessing
from modules.natality.births import race_label
from modules.preprocessing import raw, text
from modules.preprocessing.dates import date_parts
from modules.task import Task
from modules.task.columns import Features
from modules.task.learning import TransformSection
from modules.task.section import FALSE_WORDS, TRUE_WORDS
from modules.tensors import dtype_of


def bags(tokenise, rows):
    sparse = tf.function(tokenise, autograph=False)(tf.constant(rows, tf.string))
    return tf.RaggedTensor.from_sparse(sparse).to_list()


def test_date_parts_agree_with_the_calendar():
    start = datetime.datetime(2000, 1, 1)
    moments = [start + datetime.timedelta(hours=217.5 * step) for step in range(-4500, 4500)]
    expected = [
        [
            (moment - start) / datetime.timedelta(days=1),
            *(moment.timetuple().tm_yday, moment.day, moment.weekday()),
            moment.hour + moment.minute / 60,
        ]
        for moment in moments
    ]
    found = date_parts(tf.constant([str(moment) for moment in moments]))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_date_is_its_midnight():
    spellings = ["2020-02-29", " 2020-02-29 ", "2020-02-29 00:00:00", "2020-02-29T00:00:00.000Z"]
    assert date_parts(tf.constant(spellings)).numpy().tolist() == [[7364, 60, 29, 5, 0]] * 4


def test_what_is_no_date_is_missing():
    junk = ["", "soon", "2021-02-29", "2020-13-01", "2020-01-00", "2020-01-01 25:00", b"\xff"]
    assert np.isnan(date_parts(tf.constant([*junk, "٢٠٢٠-01-01"]))).all()


def test_terms_are_distinct_words_and_pairs_whatever_the_case_and_punctuation():
    plain, loud, reordered, repeated, empty = bags(
        text.hashed_terms, [["été hot"], [" ÉTÉ,\nHot!"], ["hot été"], ["a a a a"], [" .. "]]
    )
    # Each word alone, with what is before it, and with the first word.
    assert len(plain) == 6
    assert loud == plain
    assert len(set(plain) & set(reordered)) == 2
    assert len(repeated) == 4
    assert empty == []


def test_an_item_of_a_list_has_the_same_terms_wherever_it_stands():
    both, first, second = bags(
        text.hashed_terms, [["3 no soap | 18 mice"], ["3 no soap"], ["18 mice"]]
    )
    assert set(both) == {*first, *second}


def test_typographic_spaces_and_apostrophes_are_the_plain_ones():
    plain, typeset = bags(text.hashed_terms, [["don't go"], ["don\u2019t\u00a0go"]])
    assert typeset == plain


def test_text_without_spaces_still_has_terms_in_common():
    first, second = bags(text.hashed_terms, [["今天很好"], ["天气很好"]])
    assert len(set(first) & set(second)) == 4


def test_a_rows_terms_depend_on_its_own_columns_alone():
    together = bags(text.hashed_terms, [["late", ""], ["", "late"], ["paid", "twice"]])
    assert not set(together[0]) & set(together[1])
    assert bags(text.hashed_terms, [["paid", "twice"]]) == together[2:]


def test_the_tutorials_words_keep_repeats_and_punctuation():
    [[first, second, third]] = bags(text.hashed_words, [["Rat  rat\nrat."]])
    assert first == second != third


def test_ranks_are_linear_between_edges_and_share_ties():
    edges = tf.constant([[0.0] * 17 + list(range(1, 17))], tf.float64)
    values = tf.constant([[-5], [0], [1], [8.5], [16], [1e30]], tf.float64)
    ranks = preprocessing._ranks(values, edges).numpy()[:, 0]
    assert ranks * 32 == pytest.approx([8, 8, 17, 24.5, 32, 32])


def test_the_graph_does_not_grow_with_the_number_of_columns():
    def operations(columns):
        kinds = ["number", "category", "boolean", "date", "text"]
        declared = {f"{kind}{index}": kind for kind in kinds for index in range(columns)}
        with tf.Graph().as_default() as graph:
            inputs = {
                name: tf.compat.v1.placeholder(dtype_of(kind), [None])
                for name, kind in declared.items()
            }
            preprocessing.preprocess(Features(columns=declared), inputs, TransformSection())
        return sum(op.type != "Placeholder" for op in graph.get_operations())

    assert operations(40) == operations(2)


def test_race_codes_and_labels_become_labels():
    given = ["1", "1.0", "White", " white ", "38", "39", "18", "9", "", "78", "10"]
    expected = ["White"] * 4 + ["Samoan"] * 2 + ["Asian Indian"] + ["Unknown"] * 4
    assert [label.decode() for label in race_label(tf.constant(given)).numpy()] == expected


def task_of(kinds, **source):
    label = {"column": "y", "type": "number"}
    return Task(name="t", label=label, features={"columns": kinds}, source=source)


def written_moments(generator):
    days = ["%Y-%m-%d", "%Y/%-m/%-d", "%d.%m.%Y", "%-d %B %Y", "%b %d, %Y", "%d-%b-%Y", "%d/%m/%Y"]
    clocks = ["", " %H:%M", " %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S.%f", " %H:%M:%S UTC"]
    formats = [day + clock for day in days for clock in clocks]
    formats += [f"%Y-%m-%dT%H:%M:%S{zone}" for zone in ("Z", "+05:30", "-0800", ".%f-03:30")] * 9
    start = datetime.datetime(1900, 1, 1)
    moments = [start + datetime.timedelta(generator.uniform(0, 70_000)) for _ in range(600)]
    written = [moment.strftime(generator.choice(formats)) for moment in moments]
    return [*written, "20200229", "2020-12-31T23:30:00-01:00", "NA", "null", "9999-12-31"]


def written_words(generator):
    words = [
        "Île",
        "Việt",
        "한국어",
        "ᾂ",
        "が",
        "a\u0301\u0301",
        "a\r\nb",
        "-999",
        "-999.0",
        "?",
        "x",
    ]
    spaces = ["", " ", "\t", "\u00a0", "\u3000\n"]
    return [
        generator.choice(spaces) + unicodedata.normalize(form, word) + generator.choice(spaces)
        for word in words
        for form in ("NFC", "NFD")
    ] + ["\u0301e", "ê\u0323", " "]


def written_booleans(_):
    words = [*TRUE_WORDS, *FALSE_WORDS, "1.0", "0.0", "NA", "?", "-999"]
    return [*words, *(f" {word.upper()}" for word in words)]


@pytest.mark.parametrize(
    ("kind", "write"),
    [
        ("date", written_moments),
        ("timestamp", written_moments),
        ("category", written_words),
        ("text", written_words),
        ("boolean", written_booleans),
    ],
)
def test_the_graph_reads_values_as_the_readers_do(kind, write):
    rules = {"nulls": ["-999", "9999-12-31"], "replace": {"a": {"?": "-999", "x": "no"}}}
    task = task_of({"a": kind}, date_order="day-first", **rules)
    values = write(random.Random(0))
    (chunk,) = FrameSource(task, pa.table({"a": values}), "prediction").chunks()
    assert not chunk.rejects
    found = raw.canonical({"a": tf.constant(values)}, {"a": kind}, task.source)["a"].numpy()
    read = zip(values, chunk.rows["a"].to_pylist(), found, strict=True)
    assert [row for row in read if (row[1] or "") != row[2].decode()] == []


def test_float64_is_for_the_numbers_that_float32_would_spoil():
    generator = np.random.default_rng(0)
    meter = generator.uniform(0, 1e9, 1000)
    ordinary = {
        "year": generator.integers(2019, 2022, 1000),
        "price": generator.lognormal(13, 1, 1000),
        "revenue": generator.normal(5e7, 1e7, 1000),
        "debt": generator.lognormal(20, 2, 1000),
        "latitude": generator.normal(40.7, 0.05, 1000),
        "constant": np.full(1000, 1.7e9),
        "blank": np.full(1000, np.nan),
    }
    precise = {
        "after": meter + generator.uniform(0, 100, 1000),
        "before": meter,
        "clock": 1.7e12 + generator.uniform(0, 1e11, 1000),
        "gauge": generator.normal(1000, 0.001, 1000),
        "second": 1.7e9 + generator.integers(0, 60, 1000),
    }
    columns = {
        name: pa.array(values * 1.0, from_pandas=True)
        for name, values in (ordinary | precise).items()
    }
    found = survey.of_rows(pa.table(columns), task_of(dict.fromkeys(columns, "number")))
    assert found.inputs.precise == list(precise)
    assert found.blurred == ["gauge", "second"]


def test_pieces_are_bounded_by_bytes_wherever_the_long_rows_are():
    rows = pa.RecordBatch.from_pydict({"note": ["a"] * 500 + ["word " * 2000] * 30})
    pieces = examples.pieces(rows, 400, 25_000)
    assert pa.Table.from_batches(pieces) == pa.Table.from_batches([rows])
    assert max(piece.nbytes for piece in pieces) <= 30_000
    assert len(pieces) < 40

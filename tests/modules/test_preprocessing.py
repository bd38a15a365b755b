import datetime

import numpy as np
import pytest
import tensorflow as tf

from modules import preprocessing
from modules.preprocessing import text
from modules.preprocessing.dates import date_parts
from modules.task.columns import Features
from modules.task.learning import TransformSection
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
    np.testing.assert_allclose(found, expected, atol=0.005)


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

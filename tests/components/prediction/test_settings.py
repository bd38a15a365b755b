"""Which of a task's settings a version predicts by, once the task file has changed."""

import pytest

from components.prediction.settings import FOR_REQUESTS, Today
from modules.errors import InputError
from modules.model.card import CARD_SECTIONS
from modules.task import Task


def task(**sections):
    features = {"columns": {"x": "number"}}
    return Task(
        **{"name": "t", "label": {"column": "y", "type": "number"}, "features": features} | sections
    )


def stored(**sections):
    return Task.from_sections(task(**sections).only(*CARD_SECTIONS))


@pytest.mark.parametrize(
    ("key", "then", "now"),
    [
        ("nulls", ["-999"], []),
        ("nulls", [], ["0"]),
        ("decimal", ",", "."),
        ("date_order", "day-first", "month-first"),
    ],
)
def test_an_edit_changes_no_meaning_and_an_override_does(key, then, now):
    trained, edited, notes = stored(source={key: then}), task(source={key: now}), []
    assert getattr(Today(edited).task_for(trained, notes.append).source, key) == then
    assert getattr(Today(task()).task_for(trained, notes.append).source, key) == then
    assert getattr(Today(edited, [f"source.{key}"]).task_for(trained, print).source, key) == now
    assert len(notes) == 1 and f"source.{key}" in notes[0]


def test_the_layout_is_todays_and_the_columns_are_the_versions():
    trained = stored(source={"encoding": "cp1252"}, key={"column": "id", "carry": ["a"]})
    edited = task(source={"decimal": ","}, features={"columns": {"new": "number"}})
    found = Today(edited).task_for(trained, print)
    assert (found.source.encoding, found.source.decimal) == ("utf-8", ",")
    assert list(found.prediction_columns) == ["id", "a", "x"]
    assert Today(task(key={"carry": ["b"]})).task_for(trained, print).key.carry == ["b"]


def test_the_task_file_may_add_a_unit_or_a_name_for_a_class():
    edited = task(source={"units": {"x": "kg"}, "replace": {"y": {"1.": "1"}, "x": {"0": "1"}}})
    found = Today(edited).task_for(stored(), print).source
    assert (found.units, found.replace) == ({"x": "kg"}, {"y": {"1.": "1"}})


def test_a_setting_for_files_is_refused_by_a_server():
    today = Today(task(source={"separator": ";"}), ["source.separator"], FOR_REQUESTS)
    with pytest.raises(InputError, match=r"source\.separator would have no effect"):
        today.task_for(stored(), print)

"""`tfxpress.load` and `tfxpress.predict`."""

import pandas as pd
import pyarrow as pa
import pytest

from tests.support.prediction import BIRTH
from tfxpress import InputError, TfxpressError
from tfxpress.prediction import load, predict


@pytest.fixture(scope="module")
def model(trained):
    return load("natality", work_dir=trained("natality").work_dir)


def births(*weeks):
    return pd.DataFrame([BIRTH | {"gestation_weeks": value} for value in weeks])


def test_every_kind_of_table_gives_the_commands_fields(model, trained, tmp_path):
    frame = births(30, None, 40).astype({"gestation_weeks": "Int64", "mother_race": "category"})
    frame.to_csv(tmp_path / "in.csv", index=False)
    work = {"work_dir": trained("natality").work_dir}
    for data in (tmp_path / "in.csv", frame):
        result = predict("natality", data, output=tmp_path / "out.parquet", **work)
        assert (result.version, result.read, result.rejects) == (1, 3, None)
        written = pd.read_parquet(result.output)
        pd.testing.assert_frame_equal(model.predict(data), written)
    pd.testing.assert_frame_equal(model.predict(pa.Table.from_pandas(frame)), written)
    pd.testing.assert_frame_equal(predict("natality", frame, **work), written)
    alone = load(model_dir=trained("natality").model_dir)
    pd.testing.assert_frame_equal(alone.predict(frame), written)
    assert list(written) == ["uid", "weight", "model_version"] and written["weight"].is_unique
    assert list(model.predict(frame[:0])) == list(written)


@pytest.mark.parametrize("bad", [0, 1, 3])
def test_a_bad_row_keeps_its_place_and_is_announced(model, tmp_path, bad):
    weeks = ["30", "34", "37", "40"]
    expected = model.predict(births(*weeks))["weight"]
    weeks[bad], expected[bad] = "soon", None
    frame = births(*weeks).set_axis(list("dbba"))
    frame.to_csv(tmp_path / "in.csv", index=False)
    for data, index in ((frame, list("dbba")), (tmp_path / "in.csv", [0, 1, 2, 3])):
        with pytest.warns(UserWarning, match="1 of 4 rows were rejected.*soon"):
            found = model.predict(data)
        assert list(found.index) == index and list(found["model_version"]) == [1] * 4
        assert list(found["weight"]) == pytest.approx(list(expected), nan_ok=True)
        assert "soon" in found.attrs["rejects"][0]["reason"]


def test_what_stops_the_command_raises(model, trained):
    with pytest.raises(InputError, match="2 of 3 rows were rejected"):
        model.predict(births("30", "soon", "late"))
    with pytest.raises(InputError, match="no column 'plurality'"):
        model.predict(births(30).drop(columns="plurality"))
    with pytest.raises(InputError, match="is not a table"):
        model.predict([BIRTH])
    in_days = births(*range(250, 290))
    with pytest.raises(TfxpressError, match="gestation_weeks"):
        model.predict(in_days)
    lifted = {"work_dir": trained("natality").work_dir, "settings": {"drift.threshold": 1}}
    assert predict("natality", in_days, **lifted)["weight"].count() == 40


def test_a_loaded_model_evaluates(model):
    frame = births(30, 35, 40).assign(weight_pounds=[3.0, 5.0, 8.0])
    errors = model.predict(frame)["weight"] - frame["weight_pounds"]
    assert model.evaluate(frame).metrics["mae"] == pytest.approx(errors.abs().mean(), rel=1e-4)

"""A task's module: the files that it reads, and what it leaves in the process."""

import ast
import sys

import pytest

from components.base.locations import own_temporary_folder
from modules.errors import InputError
from modules.task import code
from modules.task.code import UserCode

HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"


@pytest.fixture
def loaded(tmp_path):
    def load(text):
        (tmp_path / "mine.py").write_text(HERE + text)
        found = UserCode.read(tmp_path / "mine.py")
        with own_temporary_folder(), found.reading_only_its_own():
            return found, found.load()

    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/rate.txt").write_text("2")
    yield load
    code.unload()


@pytest.mark.parametrize("path", ['"tables/rate.txt"', '"tables" / "rate.txt"'])
def test_a_file_that_the_module_names_is_carried_and_watched(loaded, tmp_path, path):
    text = f"RATE = (HERE / {path}).read_text()"
    before, module = loaded(text)
    assert module.RATE == "2"
    (tmp_path / "tables/rate.txt").write_text("3")
    after, module = loaded(text)
    assert module.RATE == "3" and after != before


@pytest.mark.parametrize(
    "text",
    [
        "open({path!r})",
        "import numpy; numpy.loadtxt({path!r})",
        "try: open({path!r})\nexcept Exception: pass",
        "open('rate.txt')",
        "open(HERE / 'tables' / ('rate' + '.txt'))",
        "def later(): tf.io.read_file(PATH)\nPATH = {path!r}",
    ],
)
def test_reading_any_other_file_is_refused_with_the_remedy(loaded, tmp_path, text):
    with pytest.raises(InputError, match=r'mine.py, line 3 reads .*parent / "rate.txt"'):
        loaded(text.format(path=str(tmp_path / "tables/rate.txt")))


def test_the_module_may_write_files_and_use_libraries(loaded, tmp_path):
    _, module = loaded(
        f"import mimetypes, tempfile, zoneinfo\nout = Path({str(tmp_path)!r}) / 'out'\n"
        "out.write_text('a'); TEXT = out.read_text()\n"
        "zoneinfo.ZoneInfo('Europe/Paris'); mimetypes.init(); tempfile.TemporaryFile().read()"
    )
    assert module.TEXT == "a"


def test_a_helper_that_the_caller_has_imported_is_neither_used_nor_lost(
    loaded, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "rates.py").write_text("RATE = 1")
    import rates

    path = list(sys.path)
    (tmp_path / "rates.py").write_text("RATE = 2")
    assert loaded("from rates import RATE")[1].RATE == 2
    code.unload()
    assert sys.modules.pop("rates") is rates
    assert sys.path == path and code.MODULE_NAME not in sys.modules


def test_a_steps_code_includes_the_formats_that_are_imported_on_use():
    sources = code.own_sources(code.PROJECT_ROOT / "components/example_gen.py")
    assert {"components/sources/sdf/source.py", "modules/molecules/features.py"} <= set(sources)


def test_the_excerpt_of_each_own_file_has_all_of_its_imports():
    """One that it missed would be left out of a step's cache key."""

    def names(text):
        return sorted(code.imported_names(ast.parse(text), ("a", "b", "c")))

    folders = [code.PROJECT_ROOT / package for package in code._OWN_PACKAGES]
    paths = [path for folder in folders for path in folder.rglob("*.py")]
    assert len(paths) > 200
    for path in paths:
        text = path.read_text()
        assert names(code.own_imports(text)) == names(text), path

"""Renders the page. Every value passes through the template engine's escaping."""

import base64
import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup, escape

from components.base import storage
from components.reporting import wording

if TYPE_CHECKING:  # They import TFX, which `evaluate` and `monitor` do without.
    from components.reporting.data_facts import DataFacts
    from components.reporting.model_facts import ModelFacts
    from components.reporting.plan import PlannedStep

PAGE_FILE = "report.html"
_FOLDER = Path(__file__).parent
_SCRIPTS = ("vendor/chart.umd.min.js", "templates/report.js")
# Around the one section that belongs to a run and not to the artifact. No value can forge it,
# since values have their `<` escaped.
_STEPS_MARK = "<!--steps-->"
# Likewise, around the words that name the task in a command.
_TASK_MARK = "<!--task-->"


def render(template: str, task_name: str, **values: object) -> str:
    """A whole page."""
    script = "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _render(
        template, task_name=task_name, script=Markup(script), script_hash=script_hash, **values
    )


def write(
    uri: str, plan: Sequence["PlannedStep"], data: "DataFacts", model: "ModelFacts | None" = None
) -> None:
    """A run's page. It has no `model` if the data check stopped the run."""
    page = render(
        "page.html",
        data.task_name,
        data=data,
        model=model,
        plan=plan,
        task=Markup(_TASK_MARK) + data.task_name + Markup(_TASK_MARK),
        steps=Markup(_STEPS_MARK + _render("steps.html", plan=plan, run_id=None) + _STEPS_MARK),
    )
    storage.write_bytes(storage.join(uri, PAGE_FILE), page.encode())


def for_run(
    uri: str, plan: Sequence["PlannedStep"], run_id: str, ran: Mapping[str, Any], task: str = ""
) -> str:
    """The artifact's page, with the `seconds` and `cached` of each step that this run reached.

    `task` is the shell words that name the task and its work directory, for the page's commands.
    """
    before, _, after = storage.read_bytes(storage.join(uri, PAGE_FILE)).decode().split(_STEPS_MARK)
    page = before + _render("steps.html", plan=plan, run_id=run_id, ran=ran) + after
    return str(escape(task)).join(page.split(_TASK_MARK)[::2]) if task else page


def assets_fingerprint() -> str:
    """For the cache key, whose code fingerprint covers only Python."""
    files = sorted([*_FOLDER.glob("templates/*"), *_FOLDER.glob("vendor/*")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=wording.number,
        quantity=wording.quantity,
        condition=wording.condition,
        shortened=wording.shortened,
        percent=wording.percent,
        commas="{:,}".format,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment

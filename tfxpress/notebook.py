"""How a result shows its report."""

import html
from pathlib import Path

from tfxpress.calling import PathLike

_STYLE = "width:100%;height:800px;border:0"


def framed(page: str) -> str:
    """In a frame of its own, which keeps its styles and scripts apart from the notebook's."""
    return (
        f'<iframe sandbox="allow-scripts" style="{_STYLE}" srcdoc="{html.escape(page)}"></iframe>'
    )


def saved(page: str, path: PathLike) -> str:
    from components.base.locations import whole_file
    from modules.task.loading import anchor

    location = anchor(str(path), Path.cwd())
    with whole_file(location) as partial:
        partial.write_text(page, encoding="utf-8")
    return location

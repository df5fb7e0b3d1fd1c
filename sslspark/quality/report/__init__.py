"""One offline HTML page about a run: `findings` gathers bounded data, `charts` draws it, and `page` lays it out."""

from dataclasses import dataclass, field
from html import escape
from importlib.util import find_spec
from pathlib import Path

from sslspark.errors import InputError
from sslspark.io.sheets import check_file, write_whole

SUFFIXES = (".html", ".htm")


@dataclass(frozen=True)
class Report:
    """A page that a notebook displays, and `save` writes."""

    html: str = field(repr=False)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        check_file(path, SUFFIXES, overwrite)
        write_whole(self.html.encode(), Path(path))

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:800px;border:0"
        return f'<iframe sandbox title="sslspark report" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def check_report(path: str | Path | None, overwrite: bool) -> None:
    """Refuse, before the long work, a report that could not be drawn or saved."""
    if not find_spec("matplotlib"):
        raise InputError("a report needs matplotlib; install it with `pip install matplotlib`")
    if path:
        check_file(path, SUFFIXES, overwrite)

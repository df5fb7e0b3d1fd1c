"""HTML in which text stays text: whatever is not `Markup` is escaped."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

LONGEST_TEXT = 240

STYLE = """
body { margin: 0; background: #f4f5f7; color: #1c2128; font: 15px/1.5 system-ui, sans-serif }
main { max-width: 1000px; margin: auto; padding: 24px 16px 48px }
h1 { margin: 0; font-size: 26px } h2 { margin: 0 0 6px; font-size: 18px } p { margin: 6px 0 }
section, .card { background: #fff; border: 1px solid #dfe2e7; border-radius: 8px; padding: 16px 20px }
section { margin-top: 14px }
.cards, .pair { display: flex; flex-wrap: wrap; gap: 14px; margin-top: 14px; align-items: stretch }
.card { flex: 2 1 200px } .card:last-child { flex: 1 1 140px }
.card b { display: block; font-size: 28px; line-height: 1.3 }
.card p, .note, th { color: #5b6470; font-size: 13px }
.pair > img { flex: 3 1 380px; align-self: start } .pair > div { flex: 1 1 350px } .pair > .legend { flex: 1 1 auto }
.pair > * { min-width: 0 }
.warning { background: #fff8e6; border-color: #ecd28a }
.scroll { overflow-x: auto; margin: 8px 0 } table { border-collapse: collapse; width: 100% }
th, td { padding: 5px 14px 5px 0; text-align: left; vertical-align: top; border-bottom: 1px solid #eceef1 }
th { font-weight: 600; white-space: nowrap } td { font-size: 14px; font-variant-numeric: tabular-nums }
bdi { overflow-wrap: break-word; display: inline-block; max-width: 36em; vertical-align: top }
.swatch { display: inline-block; width: 10px; height: 10px; margin-right: 7px; border-radius: 50% }
.name { display: flex; align-items: baseline; width: max-content } .name bdi { max-width: min(22em, 40vw) }
.bar { display: inline-block; height: 10px; margin-right: 8px; border-radius: 2px } .share { min-width: 190px }
.legend { font-size: 13px } .example { margin-bottom: 4px; min-width: 16em } .example bdi { display: inline }
summary { cursor: pointer; color: #2457a6 } .hit { font-weight: 600 }
code { background: #eef0f3; padding: 1px 5px; border-radius: 4px; font-size: 13px; white-space: nowrap }
"""


class Markup(str):
    """Text that is already HTML."""


def join(*parts: Any) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else escape(str(part)) for part in parts))


def tag(name: str, *content: Any, kind: str = "", style: str = "") -> Markup:
    attributes = "".join(f' {key}="{escape(value)}"' for key, value in (("class", kind), ("style", style)) if value)
    return Markup(f"<{name}{attributes}>{join(*content)}</{name}>")


def quoted(value: Any) -> Markup:
    """A value of the user's: of bounded length, and unable to turn the direction of the text around it."""
    text = "" if value is None else str(value)
    return tag("bdi", text[:LONGEST_TEXT] + "…" * (len(text) > LONGEST_TEXT))


def table(headings: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Markup:
    head = tag("tr", *(tag("th", heading) for heading in headings))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), kind="scroll")


def image(svg: bytes, description: str) -> Markup:
    return Markup(f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}">')


def document(title: str, *content: Any) -> str:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{STYLE}</style></head><body>{tag('main', *content)}</body></html>\n"
    )

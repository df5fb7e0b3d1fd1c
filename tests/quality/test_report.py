"""The HTML report, read as a browser would parse it."""

from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sslspark
from sslspark import InputError
from tests.runs import run
from tests.support import as_table, blobs

X, TRUTH, Y = blobs(120, gap=8, per_class=8)
SPOILT = np.flatnonzero(Y == 0)[0]
Y[SPOILT] = 1
NAMES = np.array(["<b>bold</b>", "$\\frac$", "猫"])
TABLE = pa.table(
    {
        "id": [f"row-{number}" for number in range(120)],
        "features": list(X),
        "label": pa.array(NAMES[Y], mask=Y < 0),
        "note": [f"<script>private {number}</script>" for number in range(120)],
    }
)


class Page(HTMLParser):
    """The tags with their attributes, and the pieces of text under each heading."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.sections = [], {"top": []}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if self.tags and self.tags[-1][0] == "h2":
            self.sections[text] = []
        else:
            self.sections[list(self.sections)[-1]].append(text)

    def ids(self, heading):
        return [int(text[4:]) for text in self.sections[heading] if text.startswith("row-")]

    def text(self, heading="top"):
        return " ".join(self.sections[heading])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(TABLE, "in.parquet")


def assert_complete(html):
    page = Page(html)
    assert "95.8%" in page.text() and "from 24 given labels, each held out" in page.text()
    assert page.ids("Given labels that look wrong") == [SPOILT]
    assert len(page.ids("What to label next")) == 15 and (Y[page.ids("What to label next")] < 0).all()
    examples = np.reshape(page.ids("Example rows"), (3, 6))
    assert (Y[examples] < 0).all() and (np.ptp(TRUTH[examples], axis=1) == 0).all()
    assert set(NAMES) <= set(page.sections["Class shares"]) and "37.5% " in page.sections["Class shares"]
    sources = [attributes.get("src") or attributes.get("href") for _, attributes in page.tags]
    charts = [ElementTree.fromstring(b64decode(source.partition("base64,")[2])) for source in filter(None, sources)]
    assert len(charts) == 2 and "script" not in dict(page.tags)
    return page


def test_the_default_method_explains_itself_and_rows_appear_by_id(capsys):
    assert run("label in.parquet --output out.parquet --method auto --report report.html") == 0
    html, printed = Path("report.html").read_text("utf-8"), capsys.readouterr().out
    assert "best predicted" in assert_complete(html).text("What was chosen") and "private" not in html
    assert "chose " in printed and "accuracy 95.8% (95% interval 78.9% to 100.0%), from 24 given labels" in printed


def test_a_notebook_gets_the_page_with_the_text_that_was_asked_for():
    labelled, report = sslspark.label(TABLE.to_pandas(), "spreading", report=True, report_cols="note")
    assert labelled.equals(sslspark.label(TABLE.to_pandas(), "spreading"))
    ((tag, attributes),) = Page(report._repr_html_()).tags
    assert tag == "iframe" and attributes["srcdoc"] == report.html
    assert f"<script>private {SPOILT}</script>" in assert_complete(report.html).sections["Given labels that look wrong"]


def test_on_spark(spark):
    frame = spark.createDataFrame(TABLE.to_pylist())
    labelled = sslspark.label(frame, "spreading", report="report.html", min_confidence=0.1, partitions=2)
    assert labelled.count() == 120
    assert_complete(Path("report.html").read_text("utf-8"))


def test_an_audit_replaces_the_folds_unless_it_is_of_other_labels(capsys):
    label = "label in.parquet --output out.parquet --method spreading --overwrite"
    assert run(label) == run("audit out.parquet --output sheet.parquet --sample 80") == 0
    sheet = pq.read_table("sheet.parquet").drop_columns("correct")
    pq.write_table(sheet.append_column("correct", [["no"] * 20 + ["yes"] * 60]), "sheet.parquet")
    assert run(f"{label} --report report.html --checked sheet.parquet") == 0
    assert (
        "75.0% 95% interval 64.1% to 84.0%, from an audit of 80" in Page(Path("report.html").read_text("utf-8")).text()
    )
    pq.write_table(pa.table({"id": ["stranger"], "correct": ["yes"]}), "sheet.parquet")
    assert run(f"{label} --report report.html --checked sheet.parquet") == 0
    page = Page(Path("report.html").read_text("utf-8"))
    assert "leaves out the audit" in page.text("Warnings") and "given labels, each held out" in page.text()


def test_the_report_follows_the_overwrite_rule(capsys):
    Path("report.html").write_text("earlier")
    for options, cause in [
        ("--report report.html", "--overwrite"),
        ("--report in.parquet --overwrite", "would replace"),
        ("--report report.pdf", ".html"),
        ("--report new.html --report-cols nothing", "--report-cols"),
        ("--report-cols note", "give --report"),
    ]:
        assert run(f"label in.parquet --output out.parquet {options}") == 2
        assert cause in capsys.readouterr().err
    with pytest.raises(InputError, match="already exists"):
        sslspark.label(TABLE, report="report.html")
    assert Path("report.html").read_text() == "earlier" and not Path("out.parquet").exists()


def test_the_page_says_what_it_cannot_know():
    tiny = pa.table({"x": [0.0, 0.1, 5.0, 5.1], "label": ["a", None, None, "b"]})
    page = Page(sslspark.label(tiny, "spreading", report=True)[1].html)
    assert page.text().count("Unknown") == 2 and "ten distinct rows" in page.text("Map")
    page = Page(sslspark.label(as_table(X[:30], TRUTH[:30]), "spreading", report=True)[1].html)
    assert "Every row has a given label" in page.text("What to label next")
    ids = np.arange(40)
    table, edges = pa.table({"id": ids, "label": pa.array(ids % 2, mask=ids >= 10)}), {"src": ids[:-2], "dst": ids[2:]}
    page = Page(sslspark.label(table, "spreading", edges=edges, report=True)[1].html)
    assert "100.0%" in page.text() and "no model of the labelled rows alone" in page.text()

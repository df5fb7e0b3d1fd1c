"""The notebooks and the manual's examples run, its links lead somewhere, and the reference is current."""

import ast
import csv
import json
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path
from unittest import mock

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import sslspark
from sslspark.cli import commands, main
from sslspark.registry import METHODS, method_class

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# What a command or a Python block mentions if it needs Spark, another host or a download.
NOT_LOCAL_COMMAND = re.compile(r"^spark-submit|://|dbfs:|table:|--master|--engine spark|--embed|--config")
NOT_LOCAL_PYTHON = re.compile(r"://|dbfs:|\bspark\b|\bpyspark\b|\((df|frame)\b|embed=")
CLASSES = np.array(["billing", "fault"])
matplotlib.use("agg")

X, TRUTH = make_blobs(200, n_features=4, centers=2, random_state=0)
GIVEN = np.arange(len(X)) % 10 == 0


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg")
@pytest.mark.parametrize(
    "notebook",
    [pytest.param(path, id=path.stem, marks=[pytest.mark.spark] * ("spark" in path.stem)) for path in NOTEBOOKS],
)
@pytest.mark.long
def test_a_notebook_runs(notebook, request, tmp_path, monkeypatch):
    if "spark" in notebook.stem:
        request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    cells = [
        "".join(cell["source"]) for cell in json.loads(notebook.read_text())["cells"] if cell["cell_type"] == "code"
    ]
    assert any("assert " in cell for cell in cells)
    names = {"__name__": "notebook"}
    for cell in cells:
        exec(cell, names)


def text_of(page):
    return page.read_text(encoding="utf-8")


def every_block(wanted):
    """Each fenced block for which `wanted(language, code)` holds, named by its page and its place there."""
    blocks = [
        pytest.param(code, id=f"{page.stem}-{place}")
        for page in PAGES
        for place, (language, code) in enumerate(FENCE.findall(text_of(page)), 1)
        if wanted(language, code)
    ]
    assert blocks
    return pytest.mark.parametrize("code", blocks)


def commands_in(code):
    """Each line that runs sslspark, with its arguments. `spark-submit jobs/NAME.py` is the command NAME."""
    for line in code.replace("\\\n", " ").splitlines():
        if found := re.match(r"sslspark (.*)|spark-submit .*?jobs/(\w+)\.py(.*)", line):
            yield line, shlex.split("".join(found.groups("")), comments=True)


def labelled_rows(**columns):
    return pd.DataFrame({"id": np.arange(len(X)), **columns, "label": np.where(GIVEN, CLASSES[TRUTH], None)})


def texts(seed):
    words = np.array([["invoice", "refund", "charge", "price", "card"], ["crash", "error", "broken", "slow", "login"]])
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(words[code], 4)) for code in TRUTH]


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """The files that the examples read."""
    folder = tmp_path_factory.mktemp("examples")
    vectors = labelled_rows(features=list(X))
    tables = {
        **dict.fromkeys(["corpus", "new", "reviews", "rows", "vectors"], vectors),
        "labelled": sslspark.label(vectors),
        "pages": labelled_rows(body=texts(0), links=texts(1)),
        "posts": labelled_rows(text=texts(0)),
        "readings": vectors.assign(device=vectors["id"] // 50, time=vectors["id"] % 50),
    }
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")
    labelled_rows(text=texts(0), subject=texts(1), body=texts(2)).to_csv(folder / "tickets.csv", index=False)
    pd.DataFrame({"id": vectors["id"], "label": CLASSES[TRUTH]}).to_csv(folder / "audited.csv", index=False)
    (folder / "classes.csv").write_text("name,description\nbilling,an invoice\nfault,a crash\n")
    (folder / "rules.csv").write_text("label,keyword\nbilling,refund\nfault,error\n")
    shutil.copytree(ROOT / "conf", folder / "conf")
    return folder


@pytest.fixture
def among_example_files(example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))


def fill_in(sheet):
    """As the reader is told to, after `suggest` or `audit`."""
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [{**row, "label": CLASSES[TRUTH[int(row["id"])]]} for row in csv.DictReader(file)]
    pd.DataFrame(rows).to_csv(sheet, index=False)


@every_block(lambda language, code: language != "python" and any(commands_in(code)))
@pytest.mark.usefixtures("among_example_files")
def test_the_commands_of_a_block_run(code):
    for line, arguments in commands_in(code):
        if NOT_LOCAL_COMMAND.search(line):
            with mock.patch.object(commands, arguments[0]):
                assert main(arguments) == 0, line
            continue
        output = Path(arguments[arguments.index("--output") + 1]) if "--output" in arguments else None
        if output:
            output.unlink(missing_ok=True)  # a block may list alternatives that all write one file
        assert main(arguments) == 0, line
        assert output is None or output.exists()
        if output and arguments[0] in ("suggest", "audit"):
            fill_in(output)


@every_block(lambda language, code: language == "python")
@pytest.mark.usefixtures("among_example_files")
def test_a_python_block_runs(code):
    tree = ast.parse(code)
    if NOT_LOCAL_PYTHON.search(re.sub(r"#.*", "", code)):  # the Spark notebook runs the like of these
        tree.body = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    names = {"X": X, "y": np.where(GIVEN, TRUTH, -1), "X_new": X[:50], "table": labelled_rows(features=list(X))}
    with mock.patch.dict(os.environ):
        exec(compile(tree, "example", "exec"), {"__name__": "example", "os": os, "sslspark": sslspark, **names})


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#\s]*)(?:#([^)]+))?\)", FENCE.sub("", text_of(page))):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_links_to_every_page_and_notebook():
    readme = text_of(ROOT / "README.md")
    assert [path.name for path in [*PAGES[2:], *NOTEBOOKS] if f"({path.parent.name}/{path.name})" not in readme] == []


def test_choosing_lists_every_method_with_its_engines():
    section = text_of(ROOT / "docs" / "choosing.md").partition("## Assumptions")[2].partition("\n## ")[0]
    listed = {name: bool(mark) for name, mark in re.findall(r"^\| \[?`([\w-]+)`.*\| (yes )?\|$", section, re.MULTILINE)}
    assert listed == {name: method_class(name).distributed for name in METHODS}


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))
    assert text_of(script["PAGE"]) == script["reference"](), "run python scripts/write_reference.py"

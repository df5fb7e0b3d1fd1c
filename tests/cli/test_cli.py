"""The command line, on the local engine."""

import csv
import json
import runpy
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark.cli import main, make_parser
from sslspark.log import RunLog
from sslspark.registry import CLASS_NAMES
from tests.runs import run
from tests.support import as_table, blobs

ROOT = Path(__file__).parents[2]
X, TRUTH, Y = blobs(90, n_classes=2, n_features=2, gap=7)
NAMES = np.array(["NA", "None", ""])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(as_table(X, Y), "in.parquet", row_group_size=25)


def csv_rows():
    notes = ['# two\nlines, "quoted"', "=1+1", " x "]
    return [
        ["id", "a", "b", "label", "note"],
        *([f"{i:03}", *map(str, X[i]), NAMES[Y[i]], notes[i % 3]] for i in range(90)),
    ]


def save(rows, name="in.csv", encoding="utf-8", **dialect):
    with open(name, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)


def load(name):
    with open(name, newline="") as file:
        return list(csv.reader(file))


def test_parquet_to_parquet_with_a_summary(capsys):
    assert run("label in.parquet --output out.parquet --partitions 3") == 0
    assert pq.read_table("out.parquet")["prediction"].to_pylist() == TRUTH.tolist()
    summary = capsys.readouterr().out
    for fact in (
        "90: 6 given, 84 inferred, 0 without a label",
        "recall",
        "converged after",
        "graph 0.",
        "write 0.",
    ):
        assert fact in summary


def test_long_work_reports_its_progress(monkeypatch, caplog):
    monkeypatch.setattr("sslspark.log.SECONDS_BETWEEN_REPORTS", 0.01)
    with caplog.at_level("INFO", "sslspark"), (log := RunLog()).stage("graph"):
        log.progress("searching")
        for _ in range(1000):
            if "graph: searching" not in caplog.text:
                time.sleep(0.01)
    assert "graph: searching" in caplog.text


def test_csv_values_come_back_as_they_were_written():
    save(csv_rows())
    assert run("label in.csv --output out.csv --feature-cols a,b") == 0
    assert [row[:5] for row in load("out.csv")] == [[cell.replace("=", "'=") for cell in row] for row in csv_rows()]
    assert [row[5] for row in load("out.csv")[1:]] == NAMES[TRUTH].tolist()


@pytest.mark.parametrize(
    ("change", "dialect"),
    [
        (lambda rows: rows, {"delimiter": ";", "encoding": "utf-8-sig"}),
        (lambda rows: rows, {"delimiter": "\t", "lineterminator": "\n"}),
        (lambda rows: [[name.upper() for name in rows[0]], *rows[1:]], {}),
        (lambda rows: [*rows[:9], [], [""] * 5, *rows[9:], []], {}),
        (lambda rows: [["Survey export"], [], *rows], {}),
    ],
)
def test_csv_as_people_save_it(change, dialect):
    save(change(csv_rows()), **dialect)
    assert run("label in.csv --output out.parquet --feature-cols a,b") == 0
    assert pq.read_table("out.parquet")["prediction"].to_pylist() == NAMES[TRUTH].tolist()


def test_csv_to_parquet_types_only_what_loses_nothing():
    save(csv_rows())
    assert run("label in.csv --output out.parquet --feature-cols a,b") == 0
    result = pq.read_table("out.parquet")
    assert result["id"][7].as_py() == "007"
    assert result["a"].to_pylist() == X[:, 0].tolist()


def test_vectors_survive_csv_and_folders_keep_their_partition_columns():
    pq.write_to_dataset(as_table(X, Y, day=np.arange(90) // 45), "days", partition_cols=["day"])
    assert run("label days --output first.csv --output-prefix first_") == 0
    assert run("label first.csv --output out.parquet") == 0
    result = pq.read_table("out.parquet")
    assert result["prediction"].to_pylist() == TRUTH.tolist()
    assert result["day"].to_pylist() == [0] * 45 + [1] * 45


def test_edges_and_labels_from_files():
    pq.write_table(pa.table({"id": [1, 2, 3, 4]}), "nodes.parquet")
    save([["src", "dst"], [1, 2], [4, 3]], "edges.csv")
    save([["id", "label"], [1, "x"], [4, "y"], [2, ""]], "labels.csv")
    assert run("label nodes.parquet --edges edges.csv --labels labels.csv --output out.csv") == 0
    assert [row[1] for row in load("out.csv")[1:]] == list("xxyy")


def test_a_job_file_is_overridden_by_flags(capsys):
    Path("job.toml").write_text(
        'input = "in.parquet"\noutput = "a.parquet"\nprobabilities = true\nmethod = "harmonic"\n'
        "[params]\nmax_iter = 1\nclass_shares = { 0 = 0.5, 1 = 0.5 }\n"
    )
    assert run("label --config job.toml") == 0
    output = capsys.readouterr()
    assert "NOT converged" in output.out
    assert "warning: the solver stopped" in output.err
    assert run("label --config job.toml --output b.parquet --param max_iter=500") == 0
    assert "harmonic on the local engine" in capsys.readouterr().out
    assert pq.read_table("b.parquet")["probability_1"].to_numpy().round().tolist() == TRUTH.tolist()


@pytest.mark.parametrize("job", sorted((ROOT / "conf").glob("*.toml")), ids=lambda job: job.name)
def test_the_example_job_files_run(job):
    save([["src", "dst"], *zip(range(88), range(2, 90), strict=True)], "edges.csv")
    pq.write_table(as_table(X, TRUTH), "truth.parquet")
    own_files = {"output": "out.parquet", "audit-file": "truth.parquet", "summary": "run.json"}
    own_files |= {"save-model": "model", "stages": "stages"}
    flags = [f"--{key}={own_files[key]}" for key in own_files.keys() & tomllib.loads(job.read_text())]
    assert main(["label", "in.parquet", "--config", str(job), "--engine=local", *flags]) == 0
    assert pq.read_table("out.parquet")["prediction"].to_pylist() == TRUTH.tolist()


def test_the_databricks_example_passes_flags_that_exist():
    (task,) = json.loads((ROOT / "examples/databricks_job.json").read_text())["tasks"]
    assert make_parser().parse_args(["label", *task["spark_python_task"]["parameters"]]).overwrite


def test_a_job_script_exits_only_on_a_failure(monkeypatch):
    def submit(script, arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments.split(), "--engine=local"])
        runpy.run_path(str(ROOT / "jobs" / script), run_name="__main__")

    submit("label.py", "in.parquet --output out.parquet --save-model model")
    submit("predict.py", "model in.parquet --output new.parquet")
    assert pq.read_table("new.parquet")["prediction"].to_pylist() == TRUTH.tolist()
    with pytest.raises(SystemExit, match="2"):
        submit("label.py", "in.parquet --output out.parquet")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("label missing.parquet --output out.parquet", "missing.parquet does not exist"),
        ("label junk.parquet --output out.parquet", "cannot read junk.parquet as Parquet"),
        ("label junk.csv --output out.parquet", "junk.csv"),
        ("label in.parquet", "--output"),
        ("label in.parquet --output out.xls", "name the output"),
        ("label in.parquet --output in.parquet --overwrite", "would replace"),
        ("label in.parquet --output junk.csv/out.parquet", "not a writable folder"),
        ("label in.parquet --output out.parquet --method magic", "invalid choice"),
        ("label in.parquet --output out.parquet --param random_state", "KEY=VALUE"),
        (
            "label in.parquet --output out.parquet --method spreading --param n_neighbors=0",
            "n_neighbors must be",
        ),
        ("label in.parquet --output out.parquet --engine local --master local[2]", "--master"),
        ("label in.parquet --output out.parquet --config junk.csv", "job file"),
        ("label in.parquet --output out.parquet --config typo.toml", "unknown setting 'lable-col'"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(command, cause, capsys):
    Path("junk.parquet").write_text("no table")
    Path("junk.csv").write_bytes(b"\xff\xfe\x00a,b\n\xe9")
    Path("typo.toml").write_text('lable-col = "y"')
    assert run(command) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not Path("out.parquet").exists()


def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_result(monkeypatch, tmp_path):
    def fill_the_disk(table, path, suffix):
        path.write_text("half")
        raise OSError("no space left")

    Path("out.csv").write_text("earlier")
    assert run("label in.parquet --output out.csv") == 2
    with monkeypatch.context() as patch:
        patch.setattr("sslspark.io.files.write_file", fill_the_disk)
        assert run("label in.parquet --output out.csv --overwrite") == 1
    assert Path("out.csv").read_text() == "earlier"
    assert run("label in.parquet --output out.csv --overwrite") == 0
    assert len(load("out.csv")) == 91
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "out.csv"]


def test_a_folder_of_other_things_is_never_replaced():
    Path("work").mkdir()
    Path("work/thesis.tex").write_text("years")
    assert run("label in.parquet --output work --overwrite") == 2
    assert Path("work/thesis.tex").exists()


def test_the_demo_beats_its_baseline(capsys):
    assert run("demo") == 0
    ours, baseline = (float(line.split("%")[0]) for line in capsys.readouterr().out.splitlines()[-2:])
    assert ours > baseline + 5


def test_methods_lists_every_method_and_explains_one(capsys):
    assert run("methods") == run("methods spreading") == 0
    output = capsys.readouterr().out
    assert all(f"{name} (sslspark.{kind})" in output for name, kind in CLASS_NAMES.items())
    assert "how far labels travel" in output


def imported_by(script):
    listing = f"import sys, contextlib\nwith contextlib.suppress(SystemExit):\n {script}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_nothing_heavy_and_a_local_run_needs_no_spark():
    assert not imported_by("from sslspark.cli import main; main(['--help'])") & {
        "numpy",
        "pyarrow",
        "sklearn",
    }
    assert "pyspark" not in imported_by(
        "from sslspark.cli import main; main(['label', 'in.parquet', '--output', 'o.csv'])"
    )
    assert Path("o.csv").exists()


def test_a_job_files_values_are_never_dropped(capsys):
    for setting, cause in [
        ("label_col = false", "no column 'False'"),
        ("[output_prefix]\na = 1", "not a table"),
        ("method = 'spreading'\n[params]\nalpha = 2020-01-01", "alpha must be"),
    ]:
        Path("job.toml").write_text(setting)
        assert run("label in.parquet --config job.toml --output out.csv") == 2
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize("sizes", ["8,4", "(8,4)", "[8,4]"])
def test_a_parameter_may_be_spelt_as_the_list_of_methods_shows_it(sizes):
    [(_, value)] = make_parser().parse_args(["label", f"--param=hidden_layer_sizes={sizes}"]).param
    assert list(value) == [8, 4]

"""What users stored with a release opens in this version. scripts/store_release.py made each release's files."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import sslspark
from sslspark.persistence.model import TableModel
from sslspark.persistence.records import name_of, recorded
from tests.runs import label, reused, run
from tests.stored_types import held_types

RELEASE = Path(__file__).parents[1] / "released" / "0.1.0"
MODELS = sorted(path.name for path in (RELEASE / "models").iterdir())
COLUMNS = "--feature-cols=amount,city"


@pytest.fixture(autouse=True)
def copy_of_the_release(tmp_path, monkeypatch):
    shutil.copytree(RELEASE, tmp_path / "release", ignore=shutil.ignore_patterns("models"))
    monkeypatch.chdir(tmp_path / "release")


def check_predictions(name, tolerance=2e-3):
    before, now = pq.read_table("predictions.parquet").filter(pc.field("model") == name), pq.read_table("out.parquet")
    assert now["prediction"].to_pylist() == before["prediction"].to_pylist()
    np.testing.assert_allclose(now["confidence"], before["confidence"], atol=tolerance)


def read_sheet(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("model", MODELS)
def test_a_model_predicts_as_it_did(model):
    assert run(f"predict {RELEASE / 'models' / model} new.parquet --output=out.parquet") == 0
    check_predictions(model)
    assert sslspark.load(RELEASE / "models" / model).classes_.tolist() == ["billing", "delivery", "returns"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_models_hold_every_record_type():
    held = {name_of(kind) for model in MODELS for kind in held_types(TableModel.load(RELEASE / "models" / model))}
    later = {"Vocabulary", "Hierarchy", "Voters", "Weighed", "WeakReader", "KernelModel", "NameModel", "Rejector"}
    later |= {"Boosted", "ColumnMap", "Supplement", "StandIn"}
    later |= {"AnchorMeans", "Ballot", "Calibrated", "Conformal", "Diffusion", "KernelMap", "LabelForm", "LinearMap"}
    later |= {"ManifoldValues", "Propagated", "Summed", "Surroundings", "Tagger", "TargetBlend", "TargetMember"}
    later |= {"Taught", "Warp"}
    assert recorded().keys() - held == later  # which that release did not have


@pytest.mark.parametrize(
    ("graph", "flags"), [("vectors", "--features-col=features"), ("text", "--text-col=text"), ("columns", COLUMNS)]
)
def test_a_graph_is_reused(graph, flags):
    code, record = label(f"corpus.parquet {flags} --save-graph=graphs/{graph} --output=out.parquet")
    assert (code, reused(record)) == (0, {"space", "graph"})
    assert record["fit"]["recall"] == 1
    check_predictions(f"graph-{graph}", 0.03 if graph == "text" else 2e-3)  # a new fit fades texts of unusual words


def test_an_audit_sheet_gives_its_accuracy(capsys):
    answers = [row["correct"] for row in read_sheet("audit-filled.csv")]
    assert run("audit labelled.parquet --checked=audit-filled.csv") == 0
    assert f"{answers.count('yes') / len(answers):.1%}" in capsys.readouterr().out


def test_an_audit_sheet_serves_the_gate():
    code, record = label(
        f"corpus.parquet {COLUMNS} --audit-file=audit-filled.csv --min-accuracy=0.5 --output=out.parquet"
    )
    counts = record["gate"][0]["counts"]
    assert (code, counts["right"] + counts["wrong"]) == (0, 60)


def test_a_suggest_sheet_gives_its_labels():
    assert label(f"corpus.parquet {COLUMNS} --labels=suggest-filled.csv --output=out.parquet")[0] == 0
    given = pq.read_table("out.parquet").filter(pc.field("label_source") == "given").to_pylist()
    filled = {(row["id"].lstrip("'"), row["label"]) for row in read_sheet("suggest-filled.csv")}
    assert filled <= {(row["id"], row["prediction"]) for row in given}


def test_a_summary_is_replaced_without_overwrite():
    assert run(f"label corpus.parquet {COLUMNS} --method=spreading --summary=summary.json --output=out.parquet") == 0


def test_spark_ml_stages_load(spark):
    from pyspark.ml import PipelineModel

    from sslspark.spark import LabelSpreading

    assert LabelSpreading.load(str(RELEASE / "spark" / "stage")).getNNeighbors() == 7
    new = pq.read_table("new.parquet", columns=["features", "truth"]).to_pylist()
    rows = PipelineModel.load(str(RELEASE / "spark" / "pipeline")).transform(spark.createDataFrame(new)).collect()
    assert np.mean([row.topic == row.truth for row in rows]) > 0.85

"""A corpus and its labels, saved in the many ways that people and their tools save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, orc

import sslspark
from sslspark import InputError
from sslspark.io.files import read_table
from sslspark.io.formats import Reading

WORDS = {"food": "café crème soup bread", "cars": "wheel brake engine fuel"}
TRUTH = ["food", "cars"] * 12
TEXTS = [f"{' '.join(np.roll(WORDS[name].split(), row // 2)[:3])}, it's €{row}" for row, name in enumerate(TRUTH)]
ROWS = [["id", "text", "label"], *([str(row), TEXTS[row], TRUTH[row] * (row < 6)] for row in range(24))]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0]).replace("", None)
TABLE = pa.Table.from_pandas(FRAME).replace_schema_metadata()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_csv(rows=ROWS, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def saved(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def written(write):
    write(TABLE, content := io.BytesIO())
    return content.getvalue()


def workbook(**sheets):
    (book := openpyxl.Workbook()).remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


def predictions(table, **keywords):
    return sslspark.label(table, "naive-bayes", **keywords)["prediction"].to_pylist()


JSON_LINES = FRAME.to_json(orient="records", lines=True, force_ascii=False)
FILES = {
    "cp1252.csv": as_csv(delimiter=";").encode("cp1252"),
    "utf16.csv": as_csv().encode("utf-16"),
    "utf16.txt": as_csv(delimiter="\t").encode("utf-16"),
    "utf16.jsonl": JSON_LINES.encode("utf-16"),
    "tabs.txt": as_csv(delimiter="\t"),
    "commas.txt": as_csv(),
    "single.csv": as_csv(quotechar="'"),
    "all-single.csv": as_csv(quotechar="'", quoting=csv.QUOTE_ALL),
    "a.csv.bz2": bz2.compress(as_csv().encode()),
    "a.csv.xz": lzma.compress(as_csv().encode("cp1252")),
    "a.csv.zst": pa.compress(as_csv().encode(), "zstd", asbytes=True),
    "a.txt.gz": gzip.compress(as_csv(delimiter="\t").encode()),
    "a.jsonl.xz": lzma.compress(JSON_LINES.encode()),
    "a.zip": zipped({"export/a.csv": as_csv(), "__MACOSX/export/._a.csv": "junk"}),
    "parts.zip": zipped({"1.csv": as_csv(ROWS[:9]), "2.csv": as_csv([ROWS[0], *ROWS[9:]])}),
    "a.feather": written(feather.write_feather),
    "a.orc": written(orc.write_table),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_as_the_clean_one(name):
    assert read_table(Path(saved(name, FILES[name]))).to_pylist() == TABLE.to_pylist()


@pytest.mark.spark
@pytest.mark.long
def test_spark_reads_them_at_a_url(spark):
    for name in ("cp1252.csv", "utf16.txt", "a.csv.xz", "a.orc"):
        rows = sslspark.embed(Path(saved(name, FILES[name])).absolute().as_uri()).select("text").collect()
        assert sorted(row.text for row in rows) == sorted(TEXTS)


def test_an_encoding_is_found_late_in_a_file_or_can_be_named(monkeypatch, caplog):
    for name in ("MOST_LINE_BYTES", "SAMPLE_BYTES"):
        monkeypatch.setattr(f"sslspark.io.formats.decoding.{name}", 1000)
    late = saved(
        "late.csv", as_csv([["id", "text"], *([row, "plain"] for row in range(2000)), [0, "crème"]]).encode("cp1252")
    )
    assert read_table(Path(late))["text"][-1].as_py() == "crème"
    assert "late.csv is read as Windows-1252" in caplog.text
    assert read_table(Path(late), Reading("cp1251"))["text"][-1].as_py() == "crиme"
    with pytest.raises(InputError, match="no `encoding` 'klingon'"):
        predictions(late, encoding="klingon")


def test_a_file_without_a_header_needs_names():
    name = saved("bare.csv", as_csv(ROWS[1:]))
    with pytest.raises(InputError, match=r"seems to have no header.*`header='id,text,label'`"):
        predictions(name)
    with pytest.raises(InputError, match="`header` names 2 columns"):
        predictions(name, header="text,label")
    assert predictions(name, header="id,text,label") == TRUTH
    years = Path(saved("years.csv", "town,2019,2020\nA,1,2\nB,3,4\n"))
    assert read_table(years, Reading(header=())).column_names == read_table(years, Reading(named=["town"])).column_names


def test_decimal_commas_give_the_clean_result():
    frame = pd.DataFrame({"x": np.arange(24) % 2 + np.linspace(0, 0.3, 24).round(3) ** 2, "label": FRAME["label"]})
    frame.to_csv("commas.csv", sep=";", decimal=",", index=False)
    assert sslspark.label("commas.csv", "spreading", n_neighbors=3)["prediction"].to_pylist() == TRUTH


@pytest.mark.parametrize("pack", [False, True])
def test_a_folder_of_texts_has_its_classes_as_subfolders(pack):
    files = {f"{TRUTH[row] if row < 6 else 'unlabeled'}/{row:02}.txt": text for row, text in enumerate(TEXTS)}
    for row, (name, text) in enumerate(files.items()):
        saved(f"corpus/{name}", text.encode("cp1252" if row == 2 else "utf-8"))
    table = sslspark.label(saved("corpus.zip", zipped(files)) if pack else "corpus", "naive-bayes")
    assert sorted(zip(*table.select(["text", "prediction"]).to_pydict().values(), strict=True)) == sorted(
        zip(TEXTS, TRUTH, strict=True)
    )


def test_fasttext_lines_and_a_text_on_each_line():
    lines = [f"__label__{label} " * bool(label) + text for _, text, label in ROWS[1:]]
    table = sslspark.label(saved("corpus.train", "\n".join(lines)), "naive-bayes")
    assert (table["text"].to_pylist(), table["prediction"].to_pylist()) == (TEXTS, TRUTH)
    listed, classes = saved("labels.csv", "row,label\n1,food\n2,cars\n"), saved("classes.txt", "food\ncars\n")
    assert predictions(saved("lines.txt", "\r\n".join(TEXTS)), labels=listed, classes=classes) == TRUTH


def test_a_workbooks_cover_is_passed_over_and_one_of_several_sheets_is_named():
    assert predictions(workbook(Cover=[["Survey"], ["March"]], Data=ROWS)) == TRUTH
    with pytest.raises(InputError, match=r"'May', 'June'.*`sheet`"):
        predictions(book := workbook(May=ROWS[:13], June=ROWS))
    assert predictions(book, sheet="june") == TRUTH
    with pytest.raises(InputError, match="no filled `sheet` 'July'"):
        predictions(book, sheet="July")


def test_text_nested_in_json_is_found_or_named():
    rows = [{"id": row, "data": {"text": text, "body": text}, "label": label or None} for row, text, label in ROWS[1:]]
    name = saved("nested.jsonl", "\n".join(map(json.dumps, rows)))
    assert predictions(name) == predictions(name, text_col="data.body", save_model="model") == TRUTH
    assert sslspark.predict("model", name)["prediction"].to_pylist() == TRUTH


def task(row, data, cancelled=False):
    result = [{"from_name": "topic", "type": "choices", "value": {"choices": [TRUTH[row]]}}]
    return {"id": 101 + row, "data": data, "annotations": [{"was_cancelled": cancelled, "result": result}]}


LISTS = {
    "studio.json": json.dumps([task(row, {"text": TEXTS[row]}, row == 6) for row in range(7)]),
    "studio-ids.json": json.dumps([task(row, {"id": row, "body": "?"}) for row in range(6)]),
    "studio-min.json": json.dumps(
        [{"text": TEXTS[n], "id": n + 1, "sentiment": TRUTH[n], "annotation_id": n} for n in range(6)]
    ),
    "studio.csv": as_csv(
        [["annotation_id", "id", "label", "text"], *([n, n + 1, TRUTH[n], TEXTS[n]] for n in range(6))]
    ),
    "doccano.jsonl": "\n".join(
        json.dumps({"id": n + 1, "text": TEXTS[n], "label": [TRUTH[n]] * (n < 6), "Comments": []}) for n in range(9)
    ),
    "floats.csv": as_csv([["id", "label"], *([f"{n}.0", TRUTH[n]] for n in range(6))]),
    "bare.csv": as_csv([n, TRUTH[n]] for n in range(6)),
    "bare.txt": as_csv(([n, TRUTH[n]] for n in range(6)), delimiter="\t"),
}


@pytest.mark.parametrize("name", LISTS)
def test_labels_reach_their_rows(name):
    corpus = saved("corpus.csv", as_csv(row[:2] for row in ROWS))
    table = sslspark.label(corpus, "naive-bayes", labels=saved(name, LISTS[name]))
    assert table["prediction"].to_pylist() == TRUTH
    assert table["label_source"].to_pylist() == ["given"] * 6 + ["inferred"] * 18


@pytest.mark.parametrize(
    "form",
    [
        "tensor([{}, 1.0])",
        "[np.float32({}), np.float32(1.0)]",
        "array([{}, 1.], dtype=float32)",
        "tensor([[{}, 1]], device='cuda:0')",
    ],
)
def test_printed_vectors_are_read(form):
    table = pa.table({"features": [form.format(row % 2 + row / 99) for row in range(24)], "label": TABLE["label"]})
    assert sslspark.label(table, "spreading", n_neighbors=3)["prediction"].to_pylist() == TRUTH


@pytest.mark.parametrize(
    ("cell", "cause"), [("[0.1, ..., 0.3]", r"'\.\.\.', so it was saved cut short: '\[0.1"), ("[1, x, 2]", "has 'x'")]
)
def test_a_faulty_vector_is_shown(cell, cause):
    with pytest.raises(InputError, match=cause):
        sslspark.label(pa.table({"features": ["[1, 2, 3]", cell], "label": ["a", "b"]}))


def test_an_unknown_suffix_is_no_corrupt_parquet():
    with pytest.raises(InputError, match=r"no known format.*\.csv"):
        predictions(saved("corpus.dat", as_csv()))


def test_a_workbook_is_written_with_text_as_text():
    odd = ["=1+1", "007", "1/2", "a\x01\r\nb", "_x0041_", "#N/A", *"x" * 18]
    table = TABLE.append_column("note", [odd]).append_column("serial", [[10**17 + 1] * 24])
    sslspark.fit(table, "naive-bayes", output="out.xlsx").close()
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [cell.data_type for cell in sheet[2]] == [*"ssssssns"]
    found = read_table(Path("out.xlsx"))
    assert (found["note"].to_pylist(), found["prediction"].to_pylist()) == (odd, TRUTH)
    assert found["serial"][0].as_py() == str(10**17 + 1)


def test_more_rows_than_a_workbook_holds_are_refused_before_the_fit(monkeypatch):
    monkeypatch.setattr("sslspark.io.formats.workbook_writer.MOST_ROWS", 10)
    with pytest.raises(InputError, match="a workbook holds 10 rows"):
        sslspark.fit(TABLE.drop_columns("text").append_column("x", [[0] * 24]), output="out.xlsx")


@pytest.mark.spark
def test_an_interval_passes_through_spark_or_is_refused_by_name(spark):
    frame = spark.createDataFrame(FRAME.replace({np.nan: None}))
    sslspark.fit(frame.selectExpr("*", "interval 2 days as wait"), "naive-bayes", output="out.parquet").close()
    assert read_table(Path("out.parquet"))["wait"][0].as_py().days == 2
    with pytest.raises(InputError, match="column 'age' holds interval year"):
        sslspark.label(frame.selectExpr("*", "interval 2 years as age"))

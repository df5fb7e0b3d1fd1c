"""Every format gives the same table, and every output format can be read back."""

import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

from sslspark import InputError
from sslspark.cli import main, make_parser
from sslspark.cli.arguments import with_job_file
from sslspark.data.blocks import TableBlock
from sslspark.data.vectors import sparse_vectors
from sslspark.engine import LocalEngine
from sslspark.features.featurizers import VectorColumn
from sslspark.io.files import read_table, read_tables, write_batches
from sslspark.io.formats import find_pieces, writers
from tests.support import blobs

X, TRUTH, Y = blobs(60, n_classes=2, n_features=3, gap=9)
AWKWARD = pa.table(
    {
        "id": ["007", "010", "1e3", "2020-01-01"],
        "text": ['two\nlines, "quoted"\tand a tab', "=1+1", " é 漢\r\n ", None],
        "label": ["NA", "None", None, "null"],
    }
)
ROWS = [{"id": "007", "label": "NA"}, {"id": "008", "label": None}]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, content=None):
    if content is not None:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(Path(name))


def predictions(arguments):
    assert main(f"label {arguments} --method spreading --output out.parquet".split()) == 0
    return pq.read_table("out.parquet")["prediction"].to_pylist()


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.tsv", "t.jsonl", "t.csv.gz", "t.TSV.GZ", "t.jsonl.gz"])
def test_what_is_written_in_batches_is_read_back_unchanged(name, monkeypatch):
    monkeypatch.setattr(writers, "GROUP_ROWS", 4)
    write_batches((AWKWARD[row : row + 1] for row in range(4)), Path(name), False)
    assert read(name).to_pylist() == AWKWARD.to_pylist()
    assert (Path(name).read_bytes()[:2] == b"\x1f\x8b") == name.lower().endswith(".gz")
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_batches_are_written_as_they_come(name, monkeypatch):
    def batches():
        for turn in range(40):
            assert pa.total_allocated_bytes() - before < 2_000_000
            yield pa.table({"x": pa.repeat(turn, 20_000)})

    monkeypatch.setattr(writers, "GROUP_BYTES", 100_000)
    before = pa.total_allocated_bytes()
    write_batches(batches(), Path(name), False)
    assert read(name).num_rows == 800_000


def test_timestamps_and_decimals_survive():
    table = pa.table({"at": [datetime(2020, 1, 2, 3, 4, 5, 678901, UTC)], "cost": [Decimal("12345678901234567.89")]})
    for name in ("t.parquet", "t.jsonl"):
        write_batches([table], Path(name), False)
    assert read("t.parquet").equals(table)
    row = json.loads(Path("t.jsonl").read_text(), parse_float=Decimal)
    assert (datetime.fromisoformat(row["at"]), Decimal(row["cost"])) == tuple(table.to_pylist()[0].values())


@pytest.mark.parametrize(
    "content",
    [
        "id;label\n007;NA\n008;\n",
        "\ufeffid,label\r\n007,NA\r\n008,",
        "id,label\r\n007,NA\n008,\r\n",
        "id,label\n007,NA\n   \n\n008,\n,\n",
        "Export of today\n\nid,label\n007,NA\n008,\n",
        "Export of today,\n,\nid,label\n007,NA\n008,\n",
        "Export of today\r\n\r\nid;label\r\n007;NA\n008;\n",
        "\n \nid,label\n007,NA\n008,\n",
        "sep=,\nid,label\n007,NA\n008,\n",
        '"id","label"\n"007","NA"\n"008",""\n',
    ],
)
def test_csv_as_people_save_it(content):
    assert read("a [1]/t.csv", content).to_pylist() == ROWS


def test_lines_taken_for_a_title_are_reported(caplog):
    assert len(read("t.csv", "id,label\n1,a\nid,label,note\n2,b,x\n3,b,y\n4,a,z\n")) == 3
    assert "line 3" in caplog.text


def test_stray_quotes_swallow_no_rows_of_a_tsv_with_mixed_line_ends():
    assert read("t.tsv", 'id\ttext\n1\t"a\n2\tb"\n3\tc\r\n')["text"].to_pylist() == ['"a', 'b"', "c"]


def test_an_unnamed_column_is_no_title():
    assert read("t.csv", "text,\nsome,\nmore,\n")["text"].to_pylist() == ["some", "more"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line: 3 .* 3 Found: 2"),
        ("t.csv", "a,b,c\n \n1,2,3\n4,5\n6,7,8\n", "Line: 4 .* Columns: 3 Found: 2"),
        ("t.csv", 'a,b\n1,2\n3,"4\n5,6\n', "unterminated quote"),
        ("t.csv", "a,b\n" + "1,2\n" * 30 + "1,2,3\n", "Line: 32"),
        ("t.csv", "", "no rows"),
        ("t.csv.gz", gzip.compress(b"a,b\n" + b"1,2\n" * 999)[:-9], "cannot read"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "as JSON Lines"),
        ("t.jsonl", "1\n2\n", "must be a JSON object"),
        ("t.svm", "1 2:x\n", "as svmlight"),
        ("t.npy", "no array", "as NumPy"),
        ("t.npz", "no array", "as NumPy"),
        ("t.xlsx", "no book", "as an Excel workbook"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_broken_file_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(name, content)


def test_json_types_come_from_every_line_and_every_file():
    read("in/a.jsonl", '{"id": 7, "v": [1, 2], "label": null}\n' * 30_000 + '{"id": "x", "v": [0.5, 2], "new": true}\n')
    Path("in/b.jsonl").write_text('{"id": "2020-01-01", "label": 3, "big": 18446744073709551615}\n')
    Path("in/empty.jsonl").touch()
    blank = dict.fromkeys(["v", "label", "new", "big"])
    assert read("in")[-3:].to_pylist() == [
        blank | {"id": "7", "v": [1, 2]},
        blank | {"id": "x", "v": [0.5, 2], "new": True},
        blank | {"id": "2020-01-01", "label": 3, "big": 2**64 - 1},
    ]


@pytest.mark.parametrize("name", ["part.parquet", "part.csv"])
def test_folders_named_column_equals_value_keep_their_spelling(name):
    for part in ("year=2020/zip=007", "year=2021/zip=a%2Fb", "year=2021/zip=__HIVE_DEFAULT_PARTITION__"):
        write_batches([pa.table({"x": ["1"]})], Path("in", part, name), False)
    assert read("in").to_pydict() == {"x": ["1"] * 3, "year": [2020, 2021, 2021], "zip": ["007", None, "a/b"]}


def test_a_folders_csv_files_need_the_same_columns_in_any_order():
    read("in/a.csv", "id,label\n007,NA\n")
    read("in/b.csv", "label;id\n;008\n")
    assert read("in").to_pylist() == ROWS
    read("in/c.csv", "id,topic\n009,x\n")
    with pytest.raises(InputError, match="same columns"):
        read("in")


def test_a_local_csv_is_parsed_once(monkeypatch, open_engine):
    read("t.tsv", "a\tb\n1\t2\n")
    kind, calls = type(find_pieces(Path("t.tsv"))[0]), []
    monkeypatch.setattr(kind, "batches", lambda piece, batches=kind.batches: calls.append(1) or batches(piece))
    assert read_tables(open_engine("local"), Path("t.tsv")).collect()[0].num_rows == len(calls) == 1


def save_sparse(name, **others):
    sp.save_npz(name, sp.coo_matrix(X))
    np.savez(name, **dict(np.load(name)), **others)


@pytest.mark.parametrize(
    ("arguments", "save"),
    [
        ("X.npy --labels y.npy", lambda: (np.save("X", np.asfortranarray(X).astype(">f8")), np.save("y", Y))),
        ("t.npz", lambda: np.savez_compressed("t", X=X, y=Y, class_names=["a", "b"])),
        ("t.npz", lambda: np.savez("t", X, Y[:, None])),
        ("t.npz", lambda: save_sparse("t.npz", y=Y)),
        ("t.svm", lambda: dump_svmlight_file(X, Y, "t.svm", zero_based=False, comment="made for a test")),
    ],
)
def test_arrays_are_labelled(arguments, save):
    save()
    assert predictions(f"{arguments} --unlabeled -1") == TRUTH.tolist()


def test_new_svmlight_rows_may_reach_further_than_the_fitted_ones():
    fitted = TableBlock(read("a.svm", "1 1:5 2:6\n2 3:7\n"), 0)
    with LocalEngine() as engine:
        column = VectorColumn.fit(engine.scatter([fitted]), "features")
    found = column.transform(TableBlock(read("b.svm.gz", gzip.compress(b"1 2:1 9:4\n1 8:2\n1 1:3\n")), 0))
    assert found.toarray().tolist() == [[0, 0, 1, 0], [0, 0, 0, 0], [0, 3, 0, 0]]
    with pytest.raises(InputError, match="an index outside its vector in row 2"):
        column.transform(TableBlock(pa.table({"features": sparse_vectors(sp.eye(2, 5, 3, format="csr"), 4)}), 0))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("name", ["t.npy", "t.npz"])
def test_no_pickle_is_loaded(name):
    (np.save if name == "t.npy" else np.savez)(name, np.array([Trap()]))
    with pytest.raises(InputError, match="pickles"):
        read(name)
    assert not Path("sprung").exists()


def test_arrays_that_do_not_fit_together_are_refused():
    np.savez("t", X=X, y=Y[1:])
    with pytest.raises(InputError, match=r"60 rows, but its label array has the shape \(59,\)"):
        read("t.npz")
    np.savez("t", format="csr", shape=(1, 2), data=[1.0], indices=[9], indptr=[0, 1])
    with pytest.raises(InputError, match="must be < 2"):
        read("t.npz")


def test_labels_in_a_workbook():
    pq.write_table(pa.table({"id": [f"{row:03}" for row in range(60)], "features": list(X)}), "in.parquet")
    book = openpyxl.Workbook()
    given = [[None, f"{row:03}", ["NA", 2.0][Y[row]]] for row in np.flatnonzero(Y >= 0)]
    for row in [[None, "Labels, so far"], [], [None, "ID", "Label"], *given, [None, "059"]]:
        book.active.append(row)
    book.create_sheet("Notes", 0).append(["Fill in the next sheet"])
    book.save("labels.xlsx")
    assert predictions("in.parquet --labels labels.xlsx") == np.array(["NA", "2"])[TRUTH].tolist()


def test_views_come_from_flags_or_a_job_file():
    parser = make_parser()
    Path("job.toml").write_text('order_col = "t"\n[views]\nleft = ["a", "b"]\nright = "c"\n')
    assert with_job_file(parser, ["label", "--config=job.toml"]).views == ["left=a,b", "right=c"]
    assert with_job_file(parser, ["label", "--config=job.toml", "--view=all=a"]).views == ["all=a"]

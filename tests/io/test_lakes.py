"""Folders and workbooks are read whole and without deleted rows, or refused by name."""

import os
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

from sslspark import InputError, fit
from sslspark.io.files import check_output, read_table, write_batches
from sslspark.io.storage import locate
from tests.support import CONNECT, SPARK, as_result

ROWS = pa.table({"id": [1, 2, 3, 4], "year": [2020, 2020, 2021, 2021]})
RESULT = as_result(ROWS)
PLACES = {
    "lake/a, b/delta": "Delta",
    "lake/a, b/delta/year=2020": "Delta",
    "lake": "Delta",
    "ice/db/rows": "Iceberg",
    "ice/db/rows/data": "Iceberg",
    "ice/db/rows/data/year=2020": "Iceberg",
    "ice": "Iceberg",
    "hudi/americas/brazil": "Hudi",
}
TABLES = ("lake/a, b/delta", "ice/db/rows")
DATA = [["ticket", "body"], [1, "a"], [2, "b"]]


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    """Real Delta and Iceberg tables with a deleted row, and Hudi's layout."""
    from deltalake import DeltaTable, write_deltalake
    from pyiceberg.catalog.sql import SqlCatalog

    top = tmp_path_factory.mktemp("lakes")
    write_deltalake(top / "delta", RESULT, partition_by="year")
    DeltaTable(top / "delta").delete("id = 1")
    os.renames(top / "delta", top / "lake/a, b/delta")
    write_deltalake(top / "flat", RESULT)
    write_deltalake(top / "empty", RESULT.schema.empty_table())
    catalog = SqlCatalog("test", uri=f"sqlite:///{top}/catalog.db", warehouse=f"file://{top}/ice")
    catalog.create_namespace("db")
    table = catalog.create_table("db.rows", RESULT.schema)
    with table.update_spec() as spec:
        spec.add_identity("year")
    table.append(RESULT)
    table.delete("id = 1")
    (top / "hudi/.hoodie").mkdir(parents=True)
    for name in ("hudi/americas/brazil/5f1e-0_0-21-30_20240101120000123", "lake/plain/data/a", "flat/exports/a"):
        write_batches([ROWS], top / f"{name}.parquet", False)
    return top


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("place", PLACES)
def test_a_table_that_keeps_deleted_rows_is_refused(lakes, place):
    Path("corpus").mkdir()
    Path("corpus/linked").symlink_to(lakes / place)
    for path in (Path("corpus"), *[lakes / place] * (place not in TABLES)):
        with pytest.raises(InputError, match=f"the {PLACES[place]} table .* table:NAME"):
            read_table(path)


@pytest.mark.parametrize("place", TABLES)
def test_a_table_is_read_at_its_current_version(lakes, place):
    assert read_table(lakes / place).sort_by("id").to_pylist() == RESULT[1:].to_pylist()


def test_a_delta_table_is_written_and_replaced_in_one_commit_each():
    from deltalake import DeltaTable, write_deltalake

    corpus = pa.table({"x": [0.0, 0.1, 0.2, 5.0, 5.1, 5.2], "label": ["a", None, None, None, None, "b"]})
    write_deltalake("corpus", corpus)
    for version in (0, 1):
        fit(
            "corpus", "spreading", n_neighbors=2, output="out.delta", overwrite=True, probabilities=version == 1
        ).close()
        assert DeltaTable("out.delta").version() == version
    assert read_table(Path("out.delta")).sort_by("x")["prediction"].to_pylist() == [*"aaabbb"]

    def failing():
        yield RESULT
        raise InputError("a later row is faulty")

    with pytest.raises(InputError, match=r"^a later row"):
        write_batches(failing(), Path("out.delta"), True)
    assert DeltaTable("out.delta").version() == 1
    with pytest.raises(InputError, match="not replaced"):
        check_output(Path("corpus"), True)


def test_plain_files_near_such_a_table_are_read(lakes):
    for place in ("lake/plain", "lake/plain/data", "flat/exports"):
        assert read_table(lakes / place).equals(ROWS)


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_such_a_table_is_neither_read_nor_replaced_at_a_url(lakes, open_engine, kind):
    engine = open_engine(kind)
    for place, name in {**PLACES, "flat/*.parquet": "Delta"}.items():
        with pytest.raises(InputError, match=f"the {name} table"):
            locate(engine, f"file://{lakes}/{place}").frame()
    assert locate(engine, f"file://{lakes}/lake/plain/data").frame().count() == 4
    for place in ("flat", "empty", "lake/a, b/delta/year=2021"):
        with pytest.raises(InputError, match=r"the Delta table .* not replaced"):
            locate(engine, f"file://{lakes}/{place}").check_output(True)
    with pytest.raises(InputError, match=r"the Delta table .* not replaced"):
        check_output(lakes / "lake/a, b/delta/year=2021", True)


def test_links_are_followed_and_no_row_is_read_twice():
    for number, name in enumerate(["in/day=1/a.csv", "far/b.csv", "beside/c.csv"]):
        write_batches([pa.table({"id": [number]})], Path(name), False)
    links = {"in/day=2": "far", "in/latest": "in/day=1", "in/day=1/up": ".", "far/back": "in", "far/self": "far"}
    for link, target in {**links, "in/newest.csv": "in/day=1/a.csv"}.items():
        Path(link).symlink_to(Path(target).absolute())
    assert read_table(Path("in")).to_pydict() == {"id": ["0", "1"], "day": [1, 2]}
    Path("in/day=3").symlink_to("unmounted")
    with pytest.raises(InputError, match="day=3 is a link to unmounted"):
        read_table(Path("in"))


def test_spark_is_not_sent_round_a_cycle_of_links(spark, open_engine, tmp_path):
    write_batches([ROWS], Path("in/a.parquet"), False)
    Path("in/again").symlink_to(".")
    with pytest.raises(InputError, match="twice through the link"):
        locate(open_engine("spark"), (tmp_path / "in").as_uri()).read()


def workbook(sheets, hidden=()):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return Path("book.xlsx")


@pytest.mark.parametrize(
    "other",
    [
        DATA,
        [["February"], [], ["Body", "Ticket"], ["c", 3]],
        [["id", "label"], [1, "x"]],
        [["body"], ["c"]],
        [["x", "y", "z"], [1, 2, 3], [4, 5, 6]],
        [["x", "y"]] + [[1, 2]] * 30,
    ],
)
def test_a_second_sheet_of_data_is_refused_unless_it_is_hidden(other):
    with pytest.raises(InputError, match="sheets 'Jan', 'Feb'"):
        read_table(workbook({"Jan": DATA, "Feb": other}))
    assert read_table(workbook({"Jan": DATA, "Feb": other}, hidden=["Feb"]))["body"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("Sheet1", [["Exported for the support team"], ["Do not edit"]]),
        ("Sheet1", [["Export"], ["Author", "Ann"], ["Date", "2024-01-01"], ["Rows", 2], ["Source", "CRM"]]),
        ("Notes", [["id", "the ticket's number"], ["text", "what was written"]]),
        ("Data dictionary", [["column", "type", "meaning"], ["id", "number", "unique"], ["text", "text", "raw"]]),
        ("Lists", [["label"]] + [[f"class {number}"] for number in range(40)]),
    ],
)
def test_a_cover_or_notes_beside_the_data_are_passed_over(name, rows):
    data = [["id", "text", "label"], [1, "a", "x"]]
    for sheets in ({name: rows, "Data": data}, {"Data": data, name: rows}):
        assert read_table(workbook(sheets)).to_pylist() == [{"id": "1", "text": "a", "label": "x"}]

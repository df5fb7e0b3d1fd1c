"""Numbers and dates as people write them."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sslspark import InputError, label
from sslspark.data.blocks import TableBlock
from sslspark.data.columns import Columns
from sslspark.engine import LocalEngine
from sslspark.features.tabular import CategoryColumn, TableColumns
from sslspark.log import RunLog
from sslspark.persistence.model import TableModel
from tests.runs import run
from tests.support import CONNECT, SPARK

RNG = np.random.default_rng(0)
AMOUNTS = (RNG.choice([-1, 1], 60) * 10 ** RNG.uniform(0, 7, 60)).round(2)
MOMENTS = [datetime(1995, 1, 1) + timedelta(minutes=int(minutes)) for minutes in RNG.integers(0, 2e7, 60)]
EUROPEAN = str.maketrans(",.", ".,")


def fitted(cells, engine=None, **settings):
    """The column's featurizer, fitted on four blocks, and its features."""
    table = pa.table({"a": cells})
    size = -(-len(table) // 4)
    blocks = (engine or LocalEngine()).scatter([TableBlock(table[n : n + size], n) for n in range(0, len(table), size)])
    featurizer = TableColumns.fit(blocks, Columns(feature_cols=["a"], **settings), len(table), RunLog())
    return featurizer.columns[0], np.vstack(blocks.map(featurizer.transform).collect())


def assert_read_as(cells, values, **settings):
    (found, features), (clean, expected) = fitted(cells, **settings), fitted(values)
    assert (found.mean, found.scale) == pytest.approx((clean.mean, clean.scale))
    np.testing.assert_allclose(features, expected, atol=1e-6)


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "${:.2f}".format,
        "USD {:+,.2f}".format,
        lambda x: f"{'-' * (x < 0)}£{abs(x):,.2f}",
        lambda x: f"$({-x:,.2f})" if x < 0 else f" $ {x:,.2f} ",
        lambda x: f"({-x:,.2f} kr)" if x < 0 else f"{x:.2f} kr",
        lambda x: f"{abs(x):.2f}{'-' * (x < 0)}",
        lambda x: f"{x:.2f}".replace("-", "\u2212"),
        lambda x: f"{x:,.2f} €".translate(EUROPEAN),
        lambda x: f"{x:,.2f}".replace(",", "\u202f").replace(".", ","),
        lambda x: f"CHF {x:,.2f}".replace(",", "\u2019"),
        lambda x: f"{x:.10E}".replace(".", ","),
        lambda x: f"{100 * x:.0f} %",
        "{:.2f} kg".format,
        "${:,.2f}k".format,
        lambda x: f"{x:,.2f} m²".translate(EUROPEAN),
        lambda x: f"{x:.2f} day{'s' * (x > 0)}",
    ],
)
def test_spelt_numbers_give_the_features_of_plain_ones(spell):
    assert_read_as(list(map(spell, AMOUNTS.tolist())), AMOUNTS)


def test_lakhs_and_an_accountants_zero():
    assert_read_as(["₹12,34,567.50", "₹1,000", "₹ -", "₹.5"], [1234567.5, 1000, 0, 0.5])


@pytest.mark.parametrize("gap", ["-", "\u2014", ".", "n.a.", "Missing", "#DIV/0!"])
@pytest.mark.parametrize("n_gaps", [1, 70])
def test_gap_marks(gap, n_gaps):
    assert_read_as([*map(str, AMOUNTS), *[gap] * n_gaps], [*AMOUNTS, *[None] * n_gaps])


@pytest.mark.parametrize(
    "pattern",
    [
        *("%m/%d/%Y", "%-d/%-m/%y", "%d.%m.%Y %H:%M", "%d-%m-%y", "%Y/%m/%d", "%Y年%m月%d日", "%d-%b-%y", "%d%b%Y"),
        *("%B %-d, %Y", "%A, %d %B %Y", "%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S +0000 %Y", "%b %Y", "%Y-%m"),
        *("%-m/%-d/%Y %-I:%M %p", "%Y-%m-%d %I:%M:%S %p"),
    ],
)
def test_dates_are_read_as_python_reads_them(pattern):
    cells = [moment.strftime(pattern) for moment in MOMENTS]
    assert_read_as(cells, [datetime.strptime(cell, pattern.replace("%-", "%")) for cell in cells])


def test_times_of_day():
    seconds = [3600 * moment.hour + 60 * moment.minute for moment in MOMENTS]
    assert_read_as([moment.strftime("%I:%M %p") for moment in MOMENTS], seconds)
    assert_read_as([moment.time() for moment in MOMENTS], seconds)


def test_one_cell_settles_the_whole_column():
    assert_read_as(["1.234", "2.500"] * 20 + ["3,5"], [1234, 2500] * 20 + [3.5])
    assert_read_as(["1,234", "2,500"] * 20 + ["3,5"], [1.234, 2.5] * 20 + [3.5])
    assert_read_as(["$1,234", "$25"] * 20, [1234, 25] * 20)
    assert_read_as(["01/02/2026"] * 40 + ["25/03/2026"], [datetime(2026, 2, 1)] * 40 + [datetime(2026, 3, 25)])


def test_what_stays_ambiguous_is_asked():
    numbers, dates = ["1,234", "2,500"] * 4, ["01/02/26", "03/04/26"] * 4
    with pytest.raises(InputError, match=r"'a'.*'1,234'.*decimal_mark"):
        fitted(numbers)
    with pytest.raises(InputError, match=r"'a'.*'01/02/26'.*date_order"):
        fitted(dates)
    assert_read_as(numbers, [1234, 2500] * 4, decimal_mark="point")
    assert_read_as(numbers, [1.234, 2.5] * 4, decimal_mark="comma")
    assert_read_as(["1.234", "25"] * 4, [1234, 25] * 4, decimal_mark="comma")
    assert_read_as(["1.25", "25"] * 4, [1.25, 25] * 4, decimal_mark="comma")
    assert_read_as(dates, [datetime(2026, 1, 2), datetime(2026, 3, 4)] * 4, date_order="mdy")
    assert_read_as(dates, [datetime(2001, 2, 26), datetime(2003, 4, 26)] * 4, date_order="ymd")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234.5", "2,5"] * 20, "mixes ways of writing"),
        (["25/03/2026", "03/25/2026"] * 20, "mixes ways of writing"),
        (["$5", "€6"] * 20, "mixes the currencies"),
        ([f"{n} {'kg' if n % 2 else 'lb'}" for n in range(60)], r"several units \('kg', 'lb'\)"),
        ([f"{n}{'k' * (n % 2)}" for n in range(60)], r"several units \('k', none\)"),
        ([*(f"{n} kg" for n in range(60)), "5 lb"], "'5 lb' in row 61"),
        (["25/03/2026", "26/03/2026"] * 20 + ["30/02/2026"], "'30/02/2026' in row 41"),
        ([*map(str, AMOUNTS), *["<5"] * 20], "'<5' in row 61"),
    ],
)
def test_columns_that_no_notation_reads_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        fitted(cells)


@pytest.mark.parametrize(
    "cells", [["1", "2", "3", "more"], ["$", "$$"], ["1-5", "6-10"], ["1.2.10", "1.3.11"], ["R1", "C2"], ["may", "-"]]
)
def test_categories_stay_categories(cells):
    assert isinstance(fitted(cells * 10)[0], CategoryColumn)


def test_few_measures_and_codes_that_end_in_letters_stay_categories():
    for cells in (["6 months", "1 year", "2 years"], [f"{row}{seat}" for row in range(1, 30) for seat in "ABC"]):
        assert isinstance(fitted(cells * 4)[0], CategoryColumn)


def test_a_model_keeps_the_unit(tmp_path):
    weights = [f"{x:.1f} kg" for x in RNG.normal([100, 600] * 30, 30)]
    label(pa.table({"a": weights, "label": ["low", "high"] * 3 + [None] * 54}), "spreading", save_model=tmp_path / "m")
    model = TableModel.load(tmp_path / "m")
    assert model.predict(pa.table({"a": ["610 KG", "90kg"]}))["prediction"].to_pylist() == ["high", "low"]
    with pytest.raises(InputError, match="'610 lb' in row 1"):
        model.predict(pa.table({"a": ["610 lb"]}))


def test_a_model_keeps_the_notation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    amounts = [f"{1 + 5 * (row % 2)},{RNG.integers(100, 999)}" for row in range(60)]
    pd.DataFrame({"a": amounts, "label": ["low", "high"] * 3 + [None] * 54}).to_csv("in.csv", index=False)
    assert run("label in.csv --output out.csv --method spreading") == 2
    assert run("label in.csv --output out.csv --method spreading --decimal-mark comma --save-model model") == 0
    for new in (["6,500", "1,500"], [6.5, 1.5]):
        assert TableModel.load("model").predict(pa.table({"a": new}))["prediction"].to_pylist() == ["high", "low"]


def test_a_model_of_plain_numbers_reads_what_is_unambiguous(tmp_path):
    table = pa.table({"a": RNG.normal([1000, 6000] * 30, 300), "label": ["low", "high"] * 3 + [None] * 54})
    label(table, "spreading", save_model=tmp_path / "model")
    model = TableModel.load(tmp_path / "model")
    assert model.predict(pa.table({"a": ["6,000.50", "$999"]}))["prediction"].to_pylist() == ["high", "low"]
    with pytest.raises(InputError, match="'6,000' in row 1"):
        model.predict(pa.table({"a": ["6,000"]}))


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_spark_decides_for_the_whole_column(kind, open_engine):
    cells = ["1.234", "2.500"] * 20 + ["3,5"]
    np.testing.assert_array_equal(fitted(cells, open_engine(kind))[1], fitted(cells)[1])

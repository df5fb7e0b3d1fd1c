"""How a column of text spells its numbers or dates, decided from all its rows."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.columns import Columns
from sslspark.data.spelt_dates import ORDERS, read_dates, read_times
from sslspark.data.spelt_numbers import MARKS, UNITS, currencies, read_numbers, split_units
from sslspark.errors import InputError

PLAIN = ""  # numbers as a program prints them, and ISO dates
TIME = "time"
PLAIN_GAPS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "\\n"]
GAPS = [
    *PLAIN_GAPS,
    *("-", "--", "---", "\u2013", "\u2014", "\u2212", ".", "..", "...", "\u2026", "_", "*", "??", "n.a.", "n.a", "n/d"),
    *("n.d.", "nil", "nat", "<na>", "(null)", "<null>", "(blank)", "missing", "unknown", "not available", "no data"),
    *("tbd", "#value!", "#ref!", "#div/0!", "#name?", "#null!", "#num!", "0000-00-00", "0000-00-00 00:00:00"),
]
# A column with more than this share of numbers is taken for one of numbers, and its other values for mistakes.
MOSTLY = 0.95
# So is one with half, if the numbers are many and the others few kinds, unlike in 1, 2, 3 and "more".
MANY_NUMBERS, FEW_WORDS = 20, 3
WITH_A_POINT = {"$", "£", "¥", "₹"}  # in these, 1,234 is no amount with three decimals
ANY = "any"


def read_spelt(column: pa.Array, notation: str) -> tuple[np.ndarray, np.ndarray]:
    """Floats, with NaN for gaps and for words; and which are the gaps. A notation may end in a unit: "point kg"."""
    texts, codes = _distinct(column)
    notation, _, unit = notation.partition(" ")
    return _read(_without(unit, texts), notation)[codes], _is_gap(texts)[codes]


def read_unambiguous(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """As `read_spelt` with a decimal point, but for what a decimal comma would make another number."""
    values, gaps = read_spelt(column, "point")
    return np.where(_differ(values, read_spelt(column, "comma")[0]), np.nan, values), gaps


@dataclass(frozen=True)
class Readings:
    """How each notation fares on a column's cells, gaps aside. Those of several blocks add up."""

    n_cells: int
    read: Counter  # cells, by notation, and by ANY
    examples: dict[str, str]  # a cell that "only point" reads, that reads two ways ("either point"), and so on
    numbers: set[str]  # a few of the cells that some notation reads
    words: set[str]  # and of the others
    currencies: set[str]
    units: Counter  # the cells that only a unit keeps from being numbers, by unit
    measures: set[str]  # a few of them

    @classmethod
    def of(cls, column: pa.Array, notations: list[str], unit: str = "") -> Self:
        texts, codes = _distinct(column)
        filled = np.flatnonzero(~_is_gap(texts))
        texts, counts = texts.take(filled), np.bincount(codes, minlength=len(texts))[filled]
        texts = _without(unit, texts)
        values = {notation: _read(texts, notation) for notation in notations}
        read = {notation: ~np.isnan(found) for notation, found in values.items()}
        readers = sum(read.values())
        cells = {f"only {notation}": found & (readers == 1) for notation, found in read.items()}
        for one, other in (("point", "comma"), ("dmy", "mdy")):
            if one in values and other in values:
                cells[f"either {one}"] = _differ(values[one], values[other])
        read[ANY] = readers > 0
        bare, endings = split_units(texts)
        measured = np.flatnonzero(~read[ANY] & ~np.isnan(np.fmax(*(read_numbers(bare, mark) for mark in MARKS))))
        units: Counter = Counter()
        for ending, count in zip(endings.take(measured).to_pylist(), counts[measured].tolist(), strict=True):
            units[ending] += count
        return cls(
            int(counts.sum()),
            Counter({notation: int(counts[found].sum()) for notation, found in read.items()}),
            {kind: texts[int(found.argmax())].as_py() for kind, found in cells.items() if found.any()},
            set(texts.take(np.flatnonzero(read[ANY])[: MANY_NUMBERS + 1]).to_pylist()),
            set(texts.take(np.flatnonzero(~read[ANY])[: FEW_WORDS + 1]).to_pylist()),
            currencies(texts.take(np.flatnonzero(read["point"] | read["comma"]))),
            units,
            set(texts.take(measured[: MANY_NUMBERS + 1]).to_pylist()),
        )

    def __add__(self, later: Self) -> Self:
        kinds = ("numbers", "words", "currencies", "measures")
        sets = {name: getattr(self, name) | getattr(later, name) for name in kinds}
        sums = {name: getattr(self, name) + getattr(later, name) for name in ("n_cells", "read", "units")}
        return replace(self, examples=later.examples | self.examples, **sets, **sums)

    def unit(self, name: str) -> str:
        """The one that the column's numbers are followed by, if they are too many kinds to be categories."""
        if len(self.measures) <= MANY_NUMBERS or self.units.total() + self.read[ANY] <= MOSTLY * self.n_cells:
            return ""
        unit, count = self.units.most_common(1)[0]
        if count > MOSTLY * self.n_cells:
            return unit
        if self.units.keys() <= UNITS:
            kinds = [*map(repr, sorted(self.units)), *["none"] * bool(self.read[ANY])]
            if len(kinds) > 1:
                raise InputError(f"column {name!r} has numbers in several units ({', '.join(kinds)}); use one")
        return ""

    def notation(self, name: str, columns: Columns) -> str | None:
        """The notation that reads most cells, or None for a column of categories."""
        has_stray_words = len(self.numbers) > MANY_NUMBERS and len(self.words) <= FEW_WORDS
        if self.read[ANY] <= (0.5 if has_stray_words else MOSTLY) * self.n_cells:
            return None
        most = max(count for notation, count in self.read.items() if notation != ANY)
        best = [notation for notation in (*MARKS, *ORDERS, TIME) if self.read[notation] == most]
        if most <= MOSTLY * self.read[ANY]:
            kinds = [cell for kind, cell in self.examples.items() if kind.startswith("only")] or sorted(self.numbers)
            raise InputError(f"column {name!r} mixes ways of writing, as in {kinds[0]!r} and {kinds[-1]!r}; use one")
        if best[0] in MARKS and len(self.currencies) > 1:
            raise InputError(f"column {name!r} mixes the currencies {' and '.join(sorted(self.currencies))}; use one")
        for stated in (columns.decimal_mark, columns.date_order):
            if stated in best:
                return stated
        if len(best) > 1 and (cell := self.examples.get(f"either {best[0]}")):
            self._refuse_ambiguous(name, best[0], cell)
        # One comma among many whole numbers is as likely a slip.
        is_alone = best == ["comma"] and self.read["point"] == self.n_cells - 1 > MANY_NUMBERS
        return "point" if is_alone and "either point" not in self.examples else best[0]

    def _refuse_ambiguous(self, name: str, notation: str, cell: str) -> None:
        if notation in ORDERS:
            raise InputError(
                f"column {name!r} has dates such as {cell!r}, and none shows whether the day or the month is first; "
                "pass `date_order='dmy'` or `date_order='mdy'`"
            )
        if not (self.currencies & WITH_A_POINT if "," in cell else not self.currencies):
            raise InputError(
                f"column {name!r} has numbers such as {cell!r}, and none shows whether that mark stands between "
                "thousands or before decimals; pass `decimal_mark='point'` or `decimal_mark='comma'`"
            )


def candidates(columns: Columns, dates: bool) -> list[str]:
    """A short year comes first only if the user says so, since nearly every such date could be read that way."""
    orders = [order for order in ORDERS if order != "ymd" or columns.date_order == order]
    return [*MARKS, *[*orders, TIME] * dates]


def _distinct(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    encoded = column.fill_null("").dictionary_encode()
    texts = pc.replace_substring_regex(pc.utf8_lower(encoded.dictionary), r"[\s\pZ]+", " ")
    return pc.utf8_trim_whitespace(texts), encoded.indices.to_numpy()


def _without(unit: str, texts: pa.Array) -> pa.Array:
    if not unit:
        return texts
    numbers, units = split_units(texts)
    return pc.if_else(pc.equal(units, unit), numbers, texts)


def _read(texts: pa.Array, notation: str) -> np.ndarray:
    if notation in MARKS:
        return read_numbers(texts, notation)
    return read_times(texts) if notation == TIME else read_dates(texts, notation)


def _is_gap(texts: pa.Array) -> np.ndarray:
    return pc.is_in(texts, pa.array(GAPS, texts.type)).to_numpy(zero_copy_only=False)


def _differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one < other) | (one > other)

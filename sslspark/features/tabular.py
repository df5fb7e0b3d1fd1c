"""Ordinary columns as features: numbers scaled, categories encoded, gaps marked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import Matrix, membership
from sslspark.data.blocks import TableBlock, is_text
from sslspark.data.columns import Columns, Remaining
from sslspark.data.notations import MOSTLY, PLAIN, PLAIN_GAPS, Readings, candidates, read_spelt, read_unambiguous
from sslspark.data.values import is_numeric, parse_numbers
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.features.projection import WILD
from sslspark.log import RunLog

NUMBER_SPELLINGS = {"true": 1, "false": 0} | {
    sign + word: np.inf for sign in ("", "+", "-") for word in ("inf", "infinity")
}
# A fit must find these another notation: the plain one takes 25-03-26 for the year 25, and misses a closing PM.
NOT_ISO = r"^\d{1,3}-\d+-\d|:\d\d.*[ap]\.?m\b"
# A column has a dense feature for each of its commonest values, and the default method reads the others as sparse ones.
COMMON_CATEGORIES, MOST_CATEGORIES = 100, 100_000
CATEGORY_LENGTH = 200
SAMPLE_ROWS, FURTHEST = 2_000, 10.0
CATEGORY_SAMPLE_ROWS = 100_000


class Tally(NamedTuple):
    """One column's values in one block or, as arrays, in each block."""

    numbers: np.ndarray
    gaps: np.ndarray
    words: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class NumberColumn:
    """Scaled to mean 0 and variance 1. A gap takes the mean, and a second feature tells it from a true mean."""

    name: str
    mean: float
    scale: float
    has_gaps: bool
    notation: str = PLAIN  # how text spells the values
    furthest: float = np.inf  # from the mean, in standard deviations

    @classmethod
    def of(cls, name: str, tally: Tally, notation: str) -> "NumberColumn":
        mean = np.average(tally.mean, weights=tally.numbers)
        variance = np.average(tally.variance + (tally.mean - mean) ** 2, weights=tally.numbers)
        varies = tally.low.min() < tally.high.max() and variance > 0
        return cls(name, float(mean), float(variance**-0.5) if varies else 0.0, bool(tally.gaps.any()), notation)

    def tamed(self, sample: np.ndarray, tally: Tally) -> "NumberColumn":
        """Scaled without any wild values, such as 999999999, beside which all the others would round to one."""
        if len(sample := sample[np.isfinite(sample)]) == 0:
            return self
        gaps = np.abs(sample - (centre := np.median(sample)))
        limit = WILD * np.quantile(gaps, 0.9, method="lower")
        if not 0 < limit < max(tally.high.max() - centre, centre - tally.low.min()) or self.scale * limit > WILD / 10:
            return self
        tame = sample[gaps <= limit]
        return replace(self, mean=float(tame.mean()), scale=float(1 / tame.std()), furthest=FURTHEST)

    @property
    def n_features(self) -> int:
        return (self.scale > 0) + self.has_gaps

    def encode(self, block: TableBlock) -> list[np.ndarray]:
        values, gaps = column_numbers(block, self.name, notation=self.notation)
        if self.notation == PLAIN and len(words := np.flatnonzero(np.isnan(values) & ~gaps)):
            values[words], gaps[words] = read_unambiguous(_as_text(block, self.name).take(words))
        _refuse_words(block, self.name, np.isnan(values) & ~gaps, "holds numbers, but has {}")
        scaled = np.clip((values - self.mean) * self.scale, -self.furthest, self.furthest)
        return [np.where(gaps, 0, scaled)] * (self.scale > 0) + [gaps] * self.has_gaps


@dataclass(frozen=True)
class CategoryColumn:
    """One feature for each common value, a gap included.

    Two categories are then as far apart as two typical values of a scaled number.
    """

    name: str
    categories: np.ndarray

    @classmethod
    def of(cls, name: str, counts: Counter, most: int) -> "CategoryColumn":
        # A value that one row has, or every row, relates no rows to each other.
        shared = [value for value, count in counts.items() if 1 < count < counts.total()]
        return cls(name, np.array(sorted(shared, key=lambda value: (-counts[value], value))[:most], str))

    @property
    def n_features(self) -> int:
        return len(self.categories)

    def encode(self, block: TableBlock) -> list[np.ndarray]:
        codes = self._codes(block)
        return [codes == code for code in range(self.n_features)]

    def indicators(self, block: TableBlock) -> Matrix:
        """The same features as CSR."""
        return membership(self._codes(block), self.n_features)

    def _codes(self, block: TableBlock) -> np.ndarray:
        known = pa.array(self.categories.tolist(), pa.large_string())
        return pc.index_in(_categories(block, self.name), known).fill_null(-1).to_numpy()


@dataclass(frozen=True)
class TableColumns:
    columns: tuple[NumberColumn | CategoryColumn, ...]

    @classmethod
    def fit(cls, blocks: Blocks[TableBlock], columns: Columns, n_rows: int, log: RunLog) -> "TableColumns":
        names, named = list(columns.feature_cols or []), not isinstance(columns.feature_cols, Remaining)
        notations = dict.fromkeys(names, PLAIN)
        tallies = _tally(blocks, notations, named)
        texts = []
        if columns.decimal_mark == "comma":  # then 1.234 is not what the plain notation makes of it
            texts = blocks.map(lambda block: [name for name in names if is_text(block.table[name].type)]).first()
        worded = [name for name in names if tallies[name].words.any() or name in texts]
        if worded and (spelt := _notations(blocks, worded, columns)):
            notations, tallies = notations | spelt, tallies | _tally(blocks, spelt, named)
        found: dict[str, NumberColumn | CategoryColumn] = {}
        for name, tally in tallies.items():
            if notations[name] or tally.numbers.sum() > MOSTLY * (tally.numbers + tally.words).sum():
                found[name] = NumberColumn.of(name, tally, notations[name])
                if not named and (gaps := int(tally.gaps.sum())):
                    log.warn(f"column {name!r} has {gaps:,} missing value(s), which were given its mean")
        if numbers := {name: notations[name] for name in found}:
            samples = blocks.map(_sampled_numbers, notations=numbers, rate=SAMPLE_ROWS / n_rows).collect()
            for name, sample in zip(numbers, np.hstack(samples), strict=True):
                found[name] = cast(NumberColumn, found[name]).tamed(sample, tallies[name])
        if others := [name for name in names if name not in found]:
            for name, count in _category_counts(blocks, others, n_rows).items():
                found[name] = CategoryColumn.of(name, count, COMMON_CATEGORIES)
                if named and len(count) > max(count.total() / 2, COMMON_CATEGORIES):
                    log.warn(f"most values of {name!r} differ, so it adds little; if it is text, use `text_col`")
        return cls(tuple(found[name] for name in names if found[name].n_features))

    @property
    def n_features(self) -> int:
        return sum(column.n_features for column in self.columns)

    def transform(self, block: TableBlock) -> Matrix:
        features = np.empty((self.n_features, len(block)), np.float32)
        for index, values in enumerate(values for column in self.columns for values in column.encode(block)):
            features[index] = values
        return np.ascontiguousarray(features.T)


def all_categories(blocks: Blocks[TableBlock], names: Sequence[str], n_rows: int) -> tuple[CategoryColumn, ...]:
    counts = _category_counts(blocks, names, n_rows) if names else {}
    return tuple(CategoryColumn.of(name, count, MOST_CATEGORIES) for name, count in counts.items())


def column_numbers(
    block: TableBlock, name: str, notation: str = PLAIN, strict: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A column as floats, dates in seconds, with NaN for gaps and for words; and which are the gaps."""
    column = block.column(name)
    if is_text(column.type):
        values, gaps = read_spelt(column, notation) if notation else read_text(column, strict)
    elif pa.types.is_nested(column.type) or "binary" in str(column.type):
        raise InputError(f"column {name!r} holds {column.type}, not single values; choose columns with `feature_cols`")
    elif is_numeric(column.type) or pa.types.is_null(column.type):
        values = parse_numbers(column).astype(np.float64, copy=False)
        gaps = np.isnan(values)
    elif pa.types.is_time(column.type) and notation:
        values, gaps = read_spelt(_as_text(block, name), notation)
    else:
        values, gaps = read_text(_as_text(block, name), strict)
    block.refuse(np.flatnonzero(np.isinf(values)), name, "has an infinite value")
    return values, gaps


def read_text(column: pa.Array, strict: bool) -> tuple[np.ndarray, np.ndarray]:
    """Plain numbers and ISO dates, with NaN for gaps and for words; and which are the gaps."""
    values, gaps = parse_numbers(column).copy(), np.zeros(len(column), bool)
    rest = np.flatnonzero(np.isnan(values))
    words, codes = _distinct(pc.utf8_lower(pc.utf8_trim_whitespace(column.take(rest).fill_null(""))))
    meanings = pa.array(NUMBER_SPELLINGS.values()).take(pc.index_in(words, pa.array(NUMBER_SPELLINGS.keys())))
    stamps = pc.replace_substring(pc.utf8_slice_codeunits(words, 0, 19), "t", " ")
    if strict:
        stamps = pc.if_else(pc.match_substring_regex(words, NOT_ISO), None, stamps)
    for pattern in ("%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"):
        seconds = pc.strptime(stamps, pattern, "s", error_is_null=True).cast(pa.int64())
        meanings = pc.coalesce(meanings, seconds.cast(pa.float64()))
    values[rest] = parse_numbers(meanings)[codes]
    gaps[rest] = pc.is_in(words, pa.array(PLAIN_GAPS)).to_numpy(zero_copy_only=False)[codes]
    return values, gaps


def _as_text(block: TableBlock, name: str) -> pa.Array:
    return block.column(name).cast(pa.large_string())


def _distinct(values: pa.Array) -> tuple[pa.Array, np.ndarray]:
    encoded = values.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def _refuse_words(block: TableBlock, name: str, words: np.ndarray, problem: str) -> None:
    for row in np.flatnonzero(words)[:1]:
        block.refuse(np.array([row]), name, problem.format(repr(str(block.column(name)[int(row)]))[:40]))


def _notations(blocks: Blocks[TableBlock], names: Sequence[str], columns: Columns) -> dict[str, str]:
    """Of those columns that spell numbers or dates."""

    def read(units: dict[str, str], dates: bool) -> dict[str, Readings]:
        parts = blocks.map(_readings, units=units, notations=candidates(columns, dates)).sum()
        return dict(zip(units, parts, strict=True))

    readings = read(dict.fromkeys(names, ""), True)
    if units := {name: unit for name, part in readings.items() if (unit := part.unit(name))}:
        readings |= read(units, False)
    chosen = {name: part.notation(name, columns) for name, part in readings.items()}
    return {name: f"{notation} {units.get(name, '')}".strip() for name, notation in chosen.items() if notation}


def _readings(block: TableBlock, units: dict[str, str], notations: list[str]) -> tuple[Readings, ...]:
    declared = pa.array([], pa.large_string())
    texts = (declared if _is_categorical(block, name) else _as_text(block, name) for name in units)
    return tuple(Readings.of(text, notations, unit) for text, unit in zip(texts, units.values(), strict=True))


def _is_categorical(block: TableBlock, name: str) -> bool:
    return pa.types.is_dictionary(block.table[name].type)


def _tally(blocks: Blocks[TableBlock], notations: dict[str, str], named: bool) -> dict[str, Tally]:
    tallies = np.array(blocks.map(_tallies, notations=notations, named=named).collect()).transpose(1, 2, 0)
    return dict(zip(notations, map(Tally._make, tallies), strict=True))


def _tallies(block: TableBlock, notations: dict[str, str], named: bool) -> list[tuple]:
    tallies = []
    for name, notation in notations.items():
        values, gaps = column_numbers(block, name, notation, strict=True)
        # Declared as categories, even if numbers; but fractions that nobody named are measurements all the same.
        if _is_categorical(block, name) and (named or not pa.types.is_floating(block.column(name).type)):
            values = np.full(len(block), np.nan)
        words, x = np.isnan(values) & ~gaps, values[~np.isnan(values)]
        moments = (x.mean(), x.var(), x.min(), x.max()) if len(x) else (0, 0, np.inf, -np.inf)
        tallies.append((len(x), gaps.sum(), words.sum(), *moments))
    return tallies


def _sampled_numbers(block: TableBlock, notations: dict[str, str], rate: float) -> np.ndarray:
    few = TableBlock(block.table.select(list(notations)).take(block.sample(rate)), 0)
    return np.stack([column_numbers(few, name, notation)[0] for name, notation in notations.items()])


def _categories(block: TableBlock, name: str) -> pa.Array:
    values = pc.utf8_trim_whitespace(_as_text(block, name).fill_null(""))
    return pc.utf8_slice_codeunits(values, 0, CATEGORY_LENGTH)


def _category_counts(blocks: Blocks[TableBlock], names: Sequence[str], n_rows: int) -> dict[str, Counter]:
    counts = blocks.map(_count_categories, names=names, rate=CATEGORY_SAMPLE_ROWS / n_rows).sum()
    return dict(zip(names, counts, strict=True))


def _count_categories(block: TableBlock, names: Sequence[str], rate: float) -> tuple[Counter, ...]:
    return tuple(Counter(_categories(block, name).take(block.sample(rate)).to_pylist()) for name in names)

"""Dates and times as people and spreadsheets write them, in seconds. A time zone is ignored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.values import parse_numbers

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
NAME = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sept?|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|ember|ober)?\.?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
ZONE = r"(?: ?(?:z|utc|gmt|[a-z]{1,3}t)?(?: ?[-+]\d\d?:?(?:\d\d)?)?)"
CLOCK = r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?(?: ?(?P<half>[ap])\.?m\.?)?"
AND_CLOCK = rf"(?:(?:t|,? |,? at |:){CLOCK}{ZONE})?"
DAY, MONTH, NAMED = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?P<month>\d{1,2})", f"(?P<month>{NAME})"
YEAR, ANY_YEAR = r"(?P<year>[12]\d{3})", r"(?P<year>[12]\d{3}|\d\d)"
CLEAR_DATES = (
    rf"{YEAR}[-/.年] ?(?P<month>\d{{1,2}}|{NAME})[-/.月] ?{DAY}[日.]?{AND_CLOCK}",
    rf"{DAY}\.?(?:[-/ ]| of )?{NAMED},?[-/ ]?{ANY_YEAR}{AND_CLOCK}",
    rf"{NAMED}[-/ ]{DAY}(?:, ?|[-/ ]){ANY_YEAR}{AND_CLOCK}",
    rf"{NAMED} {DAY} {CLOCK}{ZONE} {YEAR}",
    rf"{NAMED},?[-/ ]{YEAR}",
    rf"{YEAR}[-/](?P<month>\d\d)",
    rf"{MONTH}/{YEAR}",
)
ORDERS = {"dmy": (DAY, MONTH, ANY_YEAR), "mdy": (MONTH, DAY, ANY_YEAR), "ymd": (ANY_YEAR, MONTH, DAY)}
VERSION = r"^(?:\d\.\d+|\d+\.\d)\.\d\d?$"  # 1.2.10 is no date
LAST_YEAR_OF_THIS_CENTURY = 68  # as in POSIX, for a year of two digits


def read_dates(texts: pa.Array, order: str) -> np.ndarray:
    """Of texts in lower case and with single spaces; NaN for whatever is no date in this order."""
    seconds = np.full(len(texts), np.nan)
    for pattern in (*CLEAR_DATES, r"(?:[-/]|\. ?)".join(ORDERS[order]) + AND_CLOCK):
        rest = np.flatnonzero(np.isnan(seconds))
        rows, parts = _extract(texts.take(rest), f"^{WEEKDAY}{pattern}$")
        seconds[rest[rows]] = 86_400 * _days(parts) + _clock(parts)
    return np.where(pc.match_substring_regex(texts, VERSION).to_numpy(zero_copy_only=False), np.nan, seconds)


def read_times(texts: pa.Array) -> np.ndarray:
    """Times of day, and durations that are written alike."""
    seconds = np.full(len(texts), np.nan)
    rows, parts = _extract(texts, f"^{CLOCK}{ZONE}$")
    seconds[rows] = _clock(parts)
    return seconds


def _extract(texts: pa.Array, pattern: str) -> tuple[np.ndarray, dict[str, pa.Array]]:
    found = pc.extract_regex(texts, pattern)
    rows = np.flatnonzero(found.is_valid().to_numpy(zero_copy_only=False))
    return rows, dict(zip((field.name for field in found.type), found.take(rows).flatten(), strict=True))


def _number(parts: dict[str, pa.Array], name: str, default: int) -> np.ndarray:
    return np.nan_to_num(parse_numbers(parts[name]) if name in parts else np.nan, nan=default).astype(np.int64)


def _days(parts: dict[str, pa.Array]) -> np.ndarray:
    named = pc.index_in(pc.utf8_slice_codeunits(parts["month"], 0, 3), pa.array(MONTHS, parts["month"].type))
    month = _number(parts, "month", 0) + named.fill_null(-1).to_numpy() + 1
    year, day = _number(parts, "year", 0), _number(parts, "day", 1)
    year = year + np.select([year <= LAST_YEAR_OF_THIS_CENTURY, year < 100], [2000, 1900], 0)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    first, following = (
        start.astype("datetime64[D]").astype(np.int64) for start in (months, months + np.timedelta64(1, "M"))
    )
    return np.where((month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first), first + day - 1, np.nan)


def _clock(parts: dict[str, pa.Array]) -> np.ndarray:
    hour = _number(parts, "hour", 0)
    if "half" in parts:
        half = parts["half"].to_numpy(zero_copy_only=False)
        hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    return 3600 * hour + 60 * _number(parts, "minute", 0) + _number(parts, "second", 0)

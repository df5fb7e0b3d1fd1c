"""Numbers as people and spreadsheets write them: grouped, in a currency, as a percentage, or in brackets."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.values import parse_numbers

CODES = "usd|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|krw|sgd|hkd|rub|try|aed"
CURRENCY = rf"(?:us|ca|au|nz|hk|mx|[acrs])?\p{{Sc}}|{CODES}|kr\.?|rs\.?|rp\.?|zł|kč|元|円"
SIGN = "[-+\u2212\u2013]"
# Each part but the digits is optional, as in -$5, $-5, ($5), $(5), 5 €, 5% and 5-.
PARTS = (
    rf"^(?P<before>(?:{SIGN}|\()? ?)(?P<first>{CURRENCY})? ?(?P<inner>{SIGN}|\()? ?"
    rf"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<power>e{SIGN}?\d+)? ?(?P<percent>%)?(?P<close>\))? ?"
    rf"(?P<last>{CURRENCY})?(?P<after>{SIGN}|\))?$"
)
ACCOUNTING_ZERO = rf"^(?:(?:{CURRENCY}) ?-|- ?(?:{CURRENCY}))$"
MARKS = {"point": (".", ","), "comma": (",", ".")}  # before the fraction, and between thousands
WITH_UNIT = r"^(?P<number>[^\pL]*\d) ?(?P<unit>[\pL°][\pL°²³/ ]{0,15})\.?$"
# Among these, several in one column are surely measures. Other endings may make codes, as in 12A and 12C.
UNITS = {
    *("k", "m", "mn", "b", "bn", "million", "billion", "mg", "g", "kg", "t", "oz", "lb", "lbs", "mm", "cm", "km"),
    *("in", "ft", "mi", "mile", "ml", "l", "kb", "mb", "gb", "tb", "ms", "s", "sec", "second", "min", "minute"),
    *("h", "hr", "hrs", "hour", "day", "week", "month", "year", "°c", "°f", "w", "kw", "mph", "km/h"),
}


def read_numbers(texts: pa.Array, decimal_mark: str) -> np.ndarray:
    """Of texts in lower case and with single spaces; NaN for whatever is no number with this decimal mark."""
    decimal, group = MARKS[decimal_mark]
    parts = pc.extract_regex(pc.replace_substring(texts, "\u2019", "'"), PARTS)
    part = {field.name: values.fill_null("") for field, values in zip(parts.type, parts.flatten(), strict=True)}
    groups = "|".join(rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in (group, " ", "'"))
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (group == ",")
    valid = _matches(part["digits"], rf"^(?:\d*|{groups}{lakhs})(?:[{decimal}]\d+)?$")
    bare = pc.replace_substring(pc.replace_substring_regex(part["digits"], f"[{group} ']", ""), decimal, ".")
    values = parse_numbers(_joined(bare, pc.replace_substring_regex(part["power"], "[\u2212\u2013]", "-")))

    signs = pc.replace_substring(_joined(*(part[name] for name in ("before", "inner", "close", "after"))), " ", "")
    valid &= _matches(signs, rf"^(?:{SIGN}|\(\))?$")
    values = np.where(_matches(signs, r"^\+?$"), values, -values) / np.where(_matches(part["percent"], "%"), 100, 1)
    return np.where(_matches(texts, ACCOUNTING_ZERO), 0, np.where(valid, values, np.nan))


def currencies(texts: pa.Array) -> set[str]:
    """The currencies that some numbers are in. A code and its sign count as one."""
    found = pc.extract_regex(texts, f"(?P<sign>{CURRENCY})").flatten()[0].unique().drop_null().to_pylist()
    signs = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹", "rs": "₹"}
    return {signs.get(name.rstrip("."), name.rstrip(".")) for name in found}


def split_units(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """What stands before the unit in such as 3.5 kg, and the unit in the singular; both empty for other texts."""
    numbers, units = (part.fill_null("") for part in pc.extract_regex(texts, WITH_UNIT).flatten())
    return numbers, pc.replace_substring_regex(units, r"(\pL{3})s$", r"\1")


def _joined(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar("", parts[0].type))


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)

"""Rules that vote on a text by a keyword or a regular expression. Arrow matches them with RE2, in linear time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import plain, where
from sslspark.data.columns import find_column, require_column
from sslspark.errors import InputError
from sslspark.supervision.taxonomy import cells, records

MOST_RULES = 10_000
# Up to this length, a keyword would begin too many other words.
SHORT_KEYWORD = 3
# RE2's own \b knows only ASCII.
NO_LETTER = r"[^\pL\pN]"
WORD_START, WORD_END = f"(?:^|{NO_LETTER})", f"s?(?:$|{NO_LETTER})"
SPACED_LETTER = re.compile(r"(?![\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af])[^\W_]")
# Rules are tried in groups of this many first, as one pattern, since most texts match none of them.
GROUP_SIZE, LONGEST_GROUP = 16, 2_000


class Rule(NamedTuple):
    label: Any
    name: str  # in reports
    pattern: str


def read_rules(rules: Any) -> list[Rule]:
    """From a table of `label` and `keyword` or `regex`, its rows as mappings, or a mapping from label to keywords."""
    if isinstance(rules, Mapping):
        listed = {
            label: words if np.ndim(words) or isinstance(words, set) else [words] for label, words in rules.items()
        }
        rules = [
            {"label": label, "keyword": word} for label, words in listed.items() for word in sorted(words, key=str)
        ]
    table = records(rules, "`rules`")
    if len(table) > MOST_RULES:
        raise InputError(f"`rules` has {len(table):,} rows; the limit is {MOST_RULES:,}")
    if len(table) == 0:
        raise InputError("`rules` has no rule")
    require_column(table.column_names, "label", "in `rules`")
    if not (regex_col := find_column(table.column_names, "regex")):
        require_column(table.column_names, "keyword", "in `rules`, which needs that or 'regex'")
    regexes = plain(table[regex_col]).to_pylist() if regex_col else [None] * len(table)
    # Spaces at the ends of a regular expression are part of it, unless one follows each of a file's separators.
    later = [cell for column in table.columns[1:] for cell in column.to_pylist() if str(cell or "").strip()]
    if len(later) > 1 and all(str(cell).startswith(" ") and not cell.endswith(" ") for cell in later):
        regexes = [regex and regex.removeprefix(" ") for regex in regexes]
    rows = enumerate(zip(cells(table, "label"), cells(table, "keyword"), regexes, strict=True), 1)
    return list(dict.fromkeys(_rule(number, *row) for number, row in rows if row != (None, None, None)))


def keyword_pattern(keyword: str) -> str:
    """Matches where a word begins with it, and a short one only as a word or its plural. Any gap is a space."""
    literal = r"[\s_-]+".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", word) for word in keyword.split())
    start = WORD_START * bool(SPACED_LETTER.match(keyword[0]))
    end = WORD_END * bool(len(keyword) <= SHORT_KEYWORD and SPACED_LETTER.match(keyword[-1]))
    return start + literal + end


def matching_rows(texts: pa.Array, patterns: Sequence[str]) -> Iterator[np.ndarray]:
    """For each pattern, the texts that hold a match, in any letter case."""
    for start in range(0, len(patterns), GROUP_SIZE):
        group, rows, candidates = patterns[start : start + GROUP_SIZE], np.arange(len(texts)), texts
        # An open \Q would swallow the closing bracket, and two groups may have one name.
        if (
            len(group) > 2
            and sum(map(len, group)) <= LONGEST_GROUP
            and not re.search(r"\\Q|\(\?P?<|\{", "".join(group))
        ):
            rows = _matches(texts, "|".join(f"(?:{_unbounded(pattern)})" for pattern in group))
            candidates = texts.take(rows)
        for pattern in group:
            likely = rows[_matches(candidates, _unbounded(pattern))]
            yield likely if _unbounded(pattern) == pattern else likely[_matches(texts.take(likely), pattern)]


def _unbounded(pattern: str) -> str:
    """A keyword's pattern without its word boundaries, whose class of all letters makes RE2 many times slower."""
    return pattern.removeprefix(WORD_START).removesuffix(WORD_END)


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return where(pc.match_substring_regex(texts, pattern, ignore_case=True)).astype(np.intp)


def _rule(number: int, label: Any, keyword: Any, regex: Any) -> Rule:
    regex = None if regex is None or not str(regex).strip() else str(regex)
    if label is None or (keyword is None) == (regex is None):
        raise InputError(f"rule {number} of `rules` needs a label, and either a keyword or a regex")
    if regex is None:
        return Rule(label, f"keyword {str(keyword)!r}", keyword_pattern(str(keyword)))
    try:
        _matches(pa.array([""]), regex)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"rule {number} of `rules`: {str(error)[:200]}. Patterns are in RE2's syntax, which has no "
            "look-around or back-references, so that they run in linear time"
        ) from error
    return Rule(label, f"regex {regex!r}", regex)

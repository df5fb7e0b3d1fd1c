"""A row's tags, from a list or from text such as `a;b` and `['a', 'b']`."""

import json
import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import plain
from sslspark.errors import InputError
from sslspark.supervision.rules import class_name

# Starts each tag of a list that has become text. No typed text holds it.
LISTED = "\0"
SEPARATORS = (";", "|", "\n", ",")
NO_TAGS = "[]"
NO_TAGS_WORDS = ("none", "no tags")
BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}", re.DOTALL)
OBJECT = re.compile(r"""\s*\{\s*(["']).*?\1\s*:""")
ITEM = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,\s][^,]*)""")


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def as_text(labels: pa.Array) -> pa.Array:
    """Cells of any type, so that only the distinct ones need be parsed."""
    if not is_list(labels.type):
        if pa.types.is_nested(labels.type):
            raise InputError(f"labels must be single values or lists of them, not {labels.type}")
        return labels.cast(pa.large_string())
    if pa.types.is_nested(labels.type.value_type):
        raise InputError(f"labels must be single values or lists of them, not {labels.type}")
    offsets = np.append([0], np.cumsum(pc.list_value_length(labels).fill_null(0).to_numpy()))
    items = plain(pa.chunked_array([labels.flatten()])).cast(pa.large_string()).fill_null("")
    mark, nothing = (pa.scalar(text, pa.large_string()) for text in (LISTED, ""))
    joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), mark)
    return pc.if_else(labels.is_valid(), pc.binary_join_element_wise(mark, joined, nothing), None)


def separator_of(texts: Collection[str]) -> str:
    """One for the whole column, so that beside `a;b` a tag may hold a comma."""
    free = [text for text in texts if not (text.startswith(LISTED) or BRACKETED.fullmatch(text.strip()))]
    return next((mark for mark in SEPARATORS if any(mark in text.strip() for text in free)), SEPARATORS[0])


def are_lists(texts: Collection[str]) -> bool:
    """Whether a list column was saved as this text. Classes such as [0, 10] and [10, 20] were not."""
    if any(text.startswith(LISTED) for text in texts):
        return True
    if not texts or not all(BRACKETED.fullmatch(text.strip()) and not OBJECT.match(text) for text in texts):
        return False
    lists = [split_tags(text, ",") for text in texts]
    items = {item for own in lists for item in own}
    are_ranges = all(re.match(r"\W*\d", item) for item in items) and not all(map(str.isdigit, items))
    return any(text.strip()[1] in "'\"" for text in texts) or (len(set(map(len, lists))) > 1 and not are_ranges)


def are_indicators(texts: Collection[str]) -> bool:
    """Whether the lists are rows of a matrix of 0 and 1."""
    rows = [re.findall(r"[^\0\s,[\]]+", text.lower().replace(".0", "")) for text in texts]
    is_matrix = len(set(map(len, rows))) == 1 and {item for row in rows for item in row} <= {"0", "1", "true", "false"}
    return is_matrix and (len(rows) > 1 or len(rows[0]) > 2) and len(rows[0]) > 1


def split_tags(text: str, separator: str) -> list[str]:
    """Distinct, and in order."""
    if text.startswith(LISTED):
        parts = text.split(LISTED)
    elif inside := BRACKETED.fullmatch(text.strip()):
        items = ITEM.findall(inside[1] or inside[2] or "")
        parts = [_unescaped(double or single) or bare for double, single, bare in items]
    else:
        parts = [] if text.strip().casefold() in NO_TAGS_WORDS else text.split(separator)
    return sorted({_name(part) for part in parts} - {""})


def spelt_tags(tags: list[str]) -> str:
    return json.dumps(tags, ensure_ascii=False)


def typed_text(tags: list[str]) -> str:
    """As a person would type them, where that reads back the same."""
    text = ";".join(tags) or NO_TAGS_WORDS[0]
    return text if split_tags(text, separator_of([text])) == sorted(tags) else spelt_tags(tags)


def _name(tag: str) -> str:
    tag = unicodedata.normalize("NFC", tag.strip())
    return class_name(tag) if tag.endswith(".0") else tag


def _unescaped(quoted: str) -> str:
    text = re.sub(r"\\u([0-9a-fA-F]{4})|\\(.)", lambda found: found[2] or chr(int(found[1], 16)), quoted)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON spells an emoji as two halves

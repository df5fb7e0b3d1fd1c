"""What a column holds, told from a sample of its values: text, dates, or something else."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.data.blocks import is_text
from sslspark.data.notations import read_spelt
from sslspark.data.spelt_dates import ORDERS
from sslspark.data.values import parse_numbers
from sslspark.features.tabular import read_text
from sslspark.features.terms import UNSPACED_LETTER

# Text has several words in a cell, of which a script without spaces has one for each two characters or so.
WORD = UNSPACED_LETTER + r"{2}|(?:^|\s)\pP?[\p{Ll}\p{Lu}\p{Lo}]\pM?"
FEWEST_WORDS = 2.5
# Phrases that repeat more than this are a list of choices, and so categories.
LEAST_DISTINCT = 0.2


def is_prose(column: pa.Array) -> bool:
    if not is_text(column.type) or len(filled := column.filter(pc.match_substring_regex(column, r"\S"))) == 0:
        return False
    is_varied = len(filled.unique()) > max(LEAST_DISTINCT * len(filled), 1)
    is_wordy = pc.mean(pc.count_substring_regex(filled, WORD)).as_py() >= FEWEST_WORDS
    return is_varied and is_wordy and dates_of(filled) is None


def dates_of(column: pa.Array) -> np.ndarray | None:
    """In seconds, if most of a text column's cells are dates."""
    if not is_text(column.type):
        return None
    values, gaps = read_text(column, strict=True)
    readings = [np.where(np.isnan(parse_numbers(column)) & (values > 1), values, np.nan)]
    readings += [read_spelt(column, order)[0] for order in ORDERS]
    best = max(readings, key=lambda values: np.isfinite(values).sum())
    return best if np.isfinite(best).sum() > (~gaps).sum() / 2 else None

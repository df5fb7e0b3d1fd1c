"""Text in any script cut into terms, each known by a 64-bit hash. All of it runs on arrays of code points."""

import unicodedata
from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Matrix, hash64, spans

# Bounds the working arrays, which take up to 50 bytes for each character.
CHARACTERS_AT_ONCE = 1 << 22
MOST_CHARACTERS = 100_000
STEM_LENGTH = 5
# Runs of characters are read in this much of a text's beginning, and hashed into this many bits.
OPENING, GRAM_LENGTH, GRAM_BITS = 100, 3, 22

GAP, LETTER, UNSPACED, SIGN = range(4)
# Scripts that put no spaces between words, by how Unicode's names for their characters begin.
UNSPACED_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "YI ")
UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


def count_terms(texts: pa.Array) -> Iterator[tuple[np.ndarray, Matrix]]:
    """For one run of the texts after another: its terms' hashes, ascending, and their counts in each text.

    The terms are words, and their first letters, which inflected forms share. Where a script has no
    spaces, each character and each pair of neighbours is a term; so is each emoji or other pictograph.
    """
    runs = np.cumsum(pc.binary_length(texts).to_numpy()) // CHARACTERS_AT_ONCE
    cuts = np.flatnonzero(np.diff(runs)) + 1
    for start, stop in zip([0, *cuts], [*cuts, len(texts)], strict=True):
        # Most chunks repeat, and only the distinct ones need to be looked at closely.
        chunks, uses = _chunks(texts[start:stop])
        rows, hashes = _terms(chunks)
        terms, columns = np.unique(hashes, return_inverse=True)
        yield terms, uses @ sp.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), (len(chunks), len(terms)))


def count_grams(texts: pa.Array) -> Iterator[tuple[np.ndarray, Matrix]]:
    """As `count_terms`, for each run of a few characters. They span words, and so tell of word order and of slips."""
    for span in [*spans(len(texts), CHARACTERS_AT_ONCE // OPENING)] or [slice(0, 0)]:
        some, columns = texts[span], np.zeros(1 << GRAM_BITS, np.int32)
        parts = [_grams(some[few]) for few in [*spans(len(some), 1 << (32 - GRAM_BITS))] or [slice(0, 0)]]
        counts, buckets, sizes = map(np.concatenate, zip(*parts, strict=True))
        columns[buckets] = 1
        terms = np.flatnonzero(columns)
        columns[terms] = np.arange(len(terms))
        uses = counts, columns[buckets], np.append(0, np.cumsum(sizes))
        yield terms.astype(np.uint64), sp.csr_matrix(uses, (len(some), len(terms)))


def _grams(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The counts and hashes of each text's distinct grams, and how many those are.

    The texts are so few that a text's number and a hash fit in 32 bits, which sort fastest.
    """
    opening = pc.utf8_slice_codeunits(texts.cast(pa.large_string()), 0, OPENING)
    folded = pc.utf8_lower(pc.utf8_normalize(opening, "NFKC"))
    codes = np.frombuffer(f" {'  '.join(folded.to_pylist())} ".encode("utf-32-le"), np.uint32)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint32), pc.utf8_length(folded).to_numpy() + 2)
    # Where a script has no spaces, a pair of characters is already a term, and three seldom recur.
    is_letter = _kinds(codes := codes[: len(owners)]) == LETTER
    kept = is_letter.copy()  # and one space for each gap
    kept[1:] |= is_letter[:-1] | (owners[1:] != owners[:-1])
    kept[:1] = True
    codes, owners = np.where(is_letter, codes, np.uint32(ord(" ")))[kept], owners[kept]
    hashes = np.zeros(max(len(codes) - GRAM_LENGTH + 1, 0), np.uint32)
    for place in range(GRAM_LENGTH):
        hashes = (hashes + codes[place : place + len(hashes)]) * np.uint32(0x9E3779B1)
        hashes ^= hashes >> 15
    keys = owners[: len(hashes)] << GRAM_BITS | hashes >> (32 - GRAM_BITS)
    keys, counts = np.unique(keys[owners[: len(hashes)] == owners[GRAM_LENGTH - 1 :]], return_counts=True)
    sizes = np.diff(np.searchsorted(keys, np.arange(len(texts), dtype=np.uint32) << GRAM_BITS), append=len(keys))
    return counts.astype(np.float32), keys & ((1 << GRAM_BITS) - 1), sizes


def common_words(texts: pa.Array, count: int) -> pa.Array:
    """Up to this many, the commonest first."""
    words, uses = _chunks(texts)
    is_word = pc.match_substring_regex(words, r"^\pL{1,30}$").to_numpy(zero_copy_only=False)
    return words.take(np.argsort(-uses.getnnz(axis=0) * is_word, kind="stable")[: min(count, max(is_word.sum(), 1))])


def _chunks(texts: pa.Array) -> tuple[pa.Array, Matrix]:
    """The distinct stretches between ASCII's spaces and punctuation, and each text's uses of them."""
    if (pc.max(pc.binary_length(texts)).as_py() or 0) > MOST_CHARACTERS:
        texts = pc.utf8_slice_codeunits(texts, 0, MOST_CHARACTERS)
    _, offsets, content = pa.concat_arrays([texts.cast(pa.large_string())]).buffers()
    folded = pa.py_buffer(content.to_pybytes().translate(_ascii_folding()))
    lists = pc.ascii_split_whitespace(pa.Array.from_buffers(pa.large_string(), len(texts), [None, offsets, folded]))
    encoded = lists.values.dictionary_encode()
    uses = (np.ones(len(encoded), np.float32), encoded.indices.to_numpy(), lists.offsets.to_numpy())
    return encoded.dictionary, sp.csr_matrix(uses, (len(texts), len(encoded.dictionary)))


@cache
def _ascii_folding() -> bytes:
    folded = (" " if _kind(chr(code)) == GAP else chr(code).lower() for code in range(128))
    return "".join(folded).encode() + bytes(range(128, 256))


def _terms(chunks: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    # Each chunk ends in a null character, which survives the folding that changes lengths.
    whole = pa.ListArray.from_arrays([0, len(chunks)], chunks)
    joined = pc.binary_join(whole, pa.scalar("\0", chunks.type))[0].as_py() + "\0"
    codes = np.frombuffer(unicodedata.normalize("NFKC", joined).casefold().encode("utf-32-le"), np.uint32)
    kinds = _kinds(codes)
    rows = np.cumsum(codes == 0, dtype=np.int32)

    letters = np.flatnonzero(kinds == LETTER)
    firsts = np.flatnonzero(np.diff(letters, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(letters))
    # A word's hash is the sum of its letters' hashes, each mixed with its place in the word.
    places = np.arange(len(letters)) - np.repeat(firsts, lengths)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hash64(places << 21 | codes[letters]))])
    words = sums[firsts + lengths] - sums[firsts]
    stems = ~(sums[firsts + np.minimum(lengths, STEM_LENGTH)] - sums[firsts])

    singles = np.flatnonzero(kinds >= UNSPACED)
    pairs = np.flatnonzero((kinds[:-1] == UNSPACED) & (kinds[1:] == UNSPACED))
    hashes = [words, stems, hash64(codes[singles]), hash64(hash64(codes[pairs]) + codes[pairs + 1])]
    return rows[np.concatenate([letters[firsts], letters[firsts], singles, pairs])], np.concatenate(hashes)


def _kinds(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    kinds, present = np.zeros(len(counts), np.uint8), np.flatnonzero(counts)
    kinds[present] = [_kind(chr(code)) for code in present]
    return kinds[codes]


@cache
def _kind(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] in "LMN" and not name.startswith("VARIATION"):
        return UNSPACED if name.startswith(UNSPACED_SCRIPTS) else LETTER
    return SIGN if category in ("So", "Sc") else GAP

"""Labels that are another label, mistyped."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
# Between words. Between digits, as in 1.10 and 11.0, and at an end, as in A-, a sign has a meaning.
SEPARATOR = re.compile(r"(?<=[^\W\d_])[-\s_./:\u2013]+(?=[^\W_])|(?<=\d)[-\s_./:\u2013]+(?=[^\W\d_])")
CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z](?:[a-z]{2}|\b))")
ROMAN_NUMERAL = re.compile(r"[ivx]+[abc]?")
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
KEYS = {letter: (row, place + row / 2) for row, letters in enumerate(KEYBOARD) for place, letter in enumerate(letters)}
LONGEST_LABEL = 100
SHORTEST_WORD, LONG_WORD = 3, 5


class Slip(Enum):
    """How readily the difference arises by accident, and not between two real words."""

    LIKELY, POSSIBLE, UNLIKELY, REMOTE = range(4)

    def explains(self, rare: int, common: int) -> bool:
        """Whether labels with these numbers of rows are better taken for one class."""
        return {
            Slip.LIKELY: common >= 2 * rare or rare <= 2 < common,
            Slip.POSSIBLE: common >= 3 * rare and rare <= max(3, common / 20),
            Slip.UNLIKELY: common >= 10 * rare and rare <= 2,
            Slip.REMOTE: common >= 30 and rare == 1,
        }[self]


def essence(label: str) -> str:
    """Without what differs unseen or hardly: case, width, composition, spacing, control codes, a closing period."""
    folded = unicodedata.normalize("NFKC", COLOUR_CODE.sub("", label)).casefold()
    shown = "".join(char for char in " ".join(folded.split()) if unicodedata.category(char) not in ("Cc", "Cf"))
    return re.sub(r"(?<=\w)\.0?$", "", shown.strip())


def twins(counts: Mapping[str, int]) -> dict[str, str]:
    """Each label that looks just like a commoner one, and that one."""
    return _alike(counts, essence)


def slips(counts: Mapping[str, int]) -> dict[str, str]:
    """Each label that is one slip away from a commoner one, and that one."""
    found = _alike(counts, _joined)
    spelt = {_spaced(label): label for label in counts if label not in found and len(label) <= LONGEST_LABEL}
    # Two spellings are one edit apart only if leaving out a letter or none makes them equal, so no pairs are tried.
    index = defaultdict(list)
    for text in (text for text, label in spelt.items() if counts[label] > 1):
        for stem in _stems(text):
            index[stem].append(text)
    for text, label in spelt.items() if index else ():
        near = {other for stem in _stems(text) for other in index.get(stem, ()) if counts[spelt[other]] > counts[label]}
        for other in sorted(near, key=lambda other: (-counts[spelt[other]], other)):
            slip = _slip(text, other)
            if slip and slip.explains(counts[label], counts[spelt[other]]) and not _in_series(text, other, near):
                found[label] = spelt[other]
                break
    return found


def _alike(counts: Mapping[str, int], key: Callable[[str], str]) -> dict[str, str]:
    first: dict[str, str] = {}
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    return {label: usual for label in ranked if (usual := first.setdefault(key(label), label)) != label}


def _joined(label: str) -> str:
    """The same however the words are joined, and with or without quotes or a stray sign at the end."""
    bare = re.sub(r"""^\[?["']+(.+?)["']+\]?$""", r"\1", essence(label))
    return SEPARATOR.sub("", re.sub(r"(?<=\w{3})[,;:!?_]+$", "", bare).replace(" & ", " and "))


def _spaced(label: str) -> str:
    return SEPARATOR.sub(" ", essence(CAMEL_HUMP.sub(" ", label)))


def _is_letter(char: str) -> bool:
    """Of an alphabet. A digit or a Chinese character more or less makes another name."""
    return char.lower() != char.upper()


def _stems(text: str) -> Iterator[str]:
    yield text
    yield from (text[:place] + text[place + 1 :] for place, char in enumerate(text) if _is_letter(char))
    yield _singular(text)


def _singular(text: str) -> str:
    return re.sub(r"(?<=\w{2})(?:(?<=[sxz])es|(?<=[cs]h)es)\b", "", re.sub(r"(?<=\w{2})ies\b", "y", text))


def _first_difference(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _word_at(text: str, place: int) -> tuple[str, int]:
    """The word around a place, and the place in it."""
    words = (word for word in re.finditer(r"[^\W\d_]+", text) if word.start() <= place < word.end())
    return next(((word[0], place - word.start()) for word in words), ("", 0))


def _slip(rare: str, common: str) -> Slip | None:
    if _singular(rare) == common or _singular(common) == rare:
        return Slip.LIKELY
    short, long = sorted((rare, common), key=len)
    start = _first_difference(short, long)
    word, place = _word_at(long, start)
    if len(word) - (len(rare) > len(common)) < SHORTEST_WORD or ROMAN_NUMERAL.fullmatch(word):
        return None
    is_long = len(word) - (len(long) - len(short)) >= LONG_WORD
    if len(short) < len(long):
        return _added_letter(word, place, is_long) if short[start:] == long[start + 1 :] else None
    if short[start + 1 :] == long[start + 1 :]:
        return _other_letter(short[start], long[start], place, is_long)
    if short[start + 2 :] == long[start + 2 :] and short[start : start + 2] == long[start : start + 2][::-1]:
        return Slip.LIKELY if is_long else Slip.POSSIBLE
    return None


def _added_letter(word: str, place: int, is_long: bool) -> Slip | None:
    """`word` has the letter at `place`, and the other spelling lacks it."""
    letter, is_last = word[place], place == len(word) - 1
    if len(set(word)) == 1 or (place == 0 and letter in "aeiou"):  # AA and AAA; (a)typical, (e)motion
        return None
    if (place and word[place - 1] == letter) or (is_last and letter == "s"):
        return Slip.LIKELY if len(word) > SHORTEST_WORD else Slip.POSSIBLE
    if is_long:
        return Slip.LIKELY if place else Slip.POSSIBLE
    if is_last and word.endswith(("er", "ed")):  # time and timer
        return Slip.REMOTE
    return Slip.UNLIKELY if is_last or place == 0 else Slip.POSSIBLE


def _other_letter(one: str, other: str, place: int, is_long: bool) -> Slip | None:
    if not (_is_letter(one) and _is_letter(other)):
        return None
    if unicodedata.normalize("NFD", one)[0] == unicodedata.normalize("NFD", other)[0]:  # an accent
        return Slip.LIKELY
    if is_long and place:
        return Slip.POSSIBLE
    if one in KEYS and other in KEYS and max(abs(a - b) for a, b in zip(KEYS[one], KEYS[other], strict=True)) <= 1:
        return Slip.UNLIKELY
    return Slip.REMOTE if place else None


def _in_series(text: str, other: str, near: Iterable[str]) -> bool:
    """Whether several commoner labels differ from this one in the same letter, as groupa and groupb from groupc."""
    place = _first_difference(text, other)
    rest = text[:place], text[place + 1 :]
    return sum((label[:place], label[place + 1 :]) == rest for label in near) > 1

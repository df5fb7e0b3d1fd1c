"""The tasks, and classes that look like another task's labels: measurements, and sets of tags."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

CLASSES, TAGS, NUMBER = "classes", "tags", "number"
MOST_TAGS = 5_000

NUMERAL = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]\d+)?")
ONE_VALUE = re.compile(r"\d+(/\d+)+|\d+,5")  # a fraction, a date, or half a star
QUOTED_LIST = re.compile(r"""[\[({]\s*(["']).*\1\s*,?\s+(["']).*\2\s*[\])}]|\[".*",".*"\]""")
# Fractions are classes, as half stars are, if they are few and each is used several times.
MOST_FRACTIONS, FEWEST_USES = 12, 3


def measurements(counts: Mapping[str, int]) -> list[str]:
    """The labels with a fraction, if the labels are numbers that look measured."""
    values = {label: float(label.replace(",", ".")) for label in counts if NUMERAL.fullmatch(label)}
    fractions = [label for label, value in values.items() if not value.is_integer()]
    if len(values) <= len(counts) / 2:
        return []
    uses, distinct = sum(counts[label] for label in fractions), {values[label] for label in fractions}
    is_scattered = len(fractions) > MOST_FRACTIONS or uses < FEWEST_USES * len(fractions)
    has_rounding_errors = len({f"{value:.6g}" for value in distinct}) < len(distinct)
    return fractions if is_scattered or has_rounding_errors else []


def are_codes(counts: Mapping[str, int]) -> bool:
    """Whether some texts, such as 1.1, 1.2 and 2.1, are few, much repeated and no half stars."""
    fractions = [label for label in counts if NUMERAL.fullmatch(label) and float(label.replace(",", ".")) % 0.5]
    return bool(fractions) and not measurements(counts)


def tag_sets(labels: Collection[str]) -> list[str]:
    """The labels that list several classes. A name such as Sci/Tech, or a path such as news|sport, lists none."""
    classes = {label.casefold() for label in labels}
    found = {label for label in labels if QUOTED_LIST.fullmatch(label)}
    for separator in (";", "|", ",", "/", "+", "&", "\n"):
        split = {
            label: _parts(label, separator) for label in labels if separator in label and not ONE_VALUE.fullmatch(label)
        }
        uses = defaultdict(list)
        for parts in split.values():
            for place, part in enumerate(parts):
                uses[part].append(place)
        # A level of a path, or the state after a town, always has the same place.
        tags = {part for part, places in uses.items() if len(places if separator == ";" else set(places)) > 1}
        tags |= classes
        enough = any if separator == ";" else all
        found |= {label for label, parts in split.items() if len(parts) > 1 and enough(part in tags for part in parts)}
    return sorted(found)


def _parts(label: str, separator: str) -> list[str]:
    return [part.strip() for part in label.casefold().strip("[]{}").split(separator) if part.strip()]

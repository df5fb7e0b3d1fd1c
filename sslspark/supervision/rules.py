"""Which labels are classes: one set of rules for tables, for the tables that a model is applied to, and for arrays."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sslspark.errors import InputError
from sslspark.params import as_list
from sslspark.supervision.marks import GAP_MARKS, likely_marks, may_be_mark
from sslspark.supervision.slips import slips, twins
from sslspark.supervision.tasks import measurements, tag_sets

MOST_NAMED, MOST_EXAMPLES, ROWS_NAMED, LONGEST_NAME = 200, 10, 3, 80
USES_OF_A_CLASS = 5  # stands in for the number of labels of a model's class


class Clash(NamedTuple):
    label: str
    problem: str
    is_mark: bool = False
    can_be_meant: bool = True


class Remedies(NamedTuple):
    """What settles a clash on one interface."""

    unlabeled: Callable[[Sequence[str]], str]
    meant: str


KEYWORD_REMEDIES = Remedies(
    lambda marks: f"pass `unlabeled={marks!r}`", "pass `accept_labels=True`, or list the classes with `classes`"
)
PREDICT_REMEDIES = KEYWORD_REMEDIES._replace(meant="pass `accept_labels=True`")
ARRAY_REMEDIES = Remedies(lambda _: "write None in its place", "list the classes with classes=")


@dataclass(frozen=True)
class LabelRules:
    """What the user has said about the labels."""

    classes: tuple[str, ...] | None = None  # the only labels that are allowed, as `class_name` spells them
    accept: bool = False  # labels that look like mistakes are meant
    marks_are_classes: bool = False
    other: str | None = None  # the class of rows that fit none, which may be spelt like a mark

    @classmethod
    def of(
        cls, classes: Iterable[Any] | None = None, accept: bool = False, unlabeled: Any = None, other: Any = None
    ) -> "LabelRules":
        names = None if classes is None else tuple(dict.fromkeys(map(class_name, classes)))
        return cls(names, accept, "" in as_list(unlabeled), None if other is None else class_name(other))

    def gap_marks(self, known: Iterable[Any] = ()) -> list[str]:
        """The texts, in lower case, that mean unlabeled without anyone's saying so."""
        taken = {str(name).lower() for name in (*(self.classes or ()), *known, *as_list(self.other))}
        return [] if self.marks_are_classes else [mark for mark in GAP_MARKS if mark not in taken]

    def clashes(self, counts: Mapping[str, int], n_unlabeled: int, column: str = "label") -> list[Clash]:
        """Among the labels of a fit, given each one's number of rows."""
        if self.classes is not None or self.accept:
            return self._outside(counts)
        marks = [] if self.marks_are_classes else likely_marks(counts, n_unlabeled, column)
        return [clash for clash in (*_measurements(counts), *_clashes(counts, marks)) if clash.label != self.other]

    def new_clashes(self, new: Iterable[str], known: Iterable[str]) -> list[Clash]:
        """Among labels that a model has no class for. Their numbers play no part, since they come a block at a time."""
        counts = dict.fromkeys(new, 1)
        if self.classes is not None or self.accept or not counts:
            return [] if self.accept else self._outside(counts)
        marks = [] if self.marks_are_classes else list(filter(may_be_mark, counts))
        found = _clashes(counts | dict.fromkeys(known, USES_OF_A_CLASS), marks)
        return [clash._replace(can_be_meant=True) for clash in found if clash.label in counts]

    def _outside(self, labels: Iterable[str]) -> list[Clash]:
        allowed = None if self.classes is None else set(self.classes)
        outside = [label for label in labels if allowed is not None and class_name(label) not in allowed]
        return [
            Clash(label, "is not among the classes", may_be_mark(label) or label == "-1", False) for label in outside
        ]


def twin_clashes(counts: Mapping[str, int]) -> list[Clash]:
    """An audit, which passes through a spreadsheet, could not tell such classes apart."""
    return [
        Clash(label, "is a twin: {!r} and {!r} look like one class".format(*sorted([label, usual])), can_be_meant=False)
        for label, usual in twins(counts).items()
    ]


def refuse(clashes: Sequence[Clash], rows: Callable[[list[str]], Mapping[str, str]], remedies: Remedies) -> None:
    """Name every clash in one message. `rows` says where some labels are."""
    if not clashes:
        return
    named = list({clash.label: clash for clash in clashes}.values())
    places = rows([clash.label for clash in named[:MOST_NAMED]])
    parts = [f"{clash.label!r} ({places[clash.label]}) {clash.problem}" for clash in named[:MOST_NAMED]]
    parts += [f"and {len(named) - MOST_NAMED:,} more"] * (len(named) > MOST_NAMED)
    steps = ["Correct them"]
    if marks := [clash.label for clash in named[:MOST_NAMED] if clash.is_mark]:
        steps.append(f"where one means unlabeled, {remedies.unlabeled(marks)}")
    if any(clash.can_be_meant for clash in named):
        steps.append(f"if they are meant as classes, {remedies.meant}")
    raise InputError(f"some labels look like mistakes: {'; '.join(parts)}. {'; '.join(steps)}")


def name_rows(first: Sequence[Any], count: int, noun: str = "row") -> str:
    """Such as "rows 4, 9, 12 and 30 more"."""
    shown = first[:ROWS_NAMED]
    more = f" and {count - len(shown):,} more" * (count > len(shown))
    return f"{noun}{'s' * (count > 1)} {', '.join(map(repr, shown))}{more}"


def some_names(names: Sequence[Any]) -> str:
    return ", ".join(repr(name)[:LONGEST_NAME] for name in names[:MOST_EXAMPLES]) + ", ..." * (
        len(names) > MOST_EXAMPLES
    )


def class_name(label: Any) -> str:
    """The same for 1, 1.0 and "1", and for True and "TRUE", since a list of classes may have another type."""
    text = unicodedata.normalize("NFC", str(label).strip())
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0$", r"\1", text)


def listed_classes(classes: Any) -> list[Any]:
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a list of names, not {classes!r}")
    return list(classes)


def _measurements(counts: Mapping[str, int]) -> list[Clash]:
    fractions = sorted(measurements(counts), key=lambda label: (counts[label], label))
    found = [
        Clash(label, "looks like a measurement (`task='number'`), not a class") for label in fractions[:MOST_EXAMPLES]
    ]
    if len(fractions) > MOST_EXAMPLES:
        found[-1] = found[-1]._replace(problem=f"does too, as do {len(fractions) - MOST_EXAMPLES:,} other fractions")
    return found


def _clashes(counts: Mapping[str, int], marks: Sequence[str]) -> list[Clash]:
    rest = {label: count for label, count in counts.items() if label not in marks}
    return [
        *(Clash(label, "looks like a mark for no label", is_mark=True) for label in marks),
        *(Clash(label, "looks like several tags (`task='tags'`), but a row has one class") for label in tag_sets(rest)),
        *(Clash(label, f"is one slip away from {usual!r}") for label, usual in sorted(slips(rest).items())),
    ]

"""The classes and the kinds of vote of a run that has more to learn from than trusted labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import Matrix
from sslspark.data.blocks import TableBlock, plain
from sslspark.data.columns import Columns
from sslspark.data.values import convert
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.params import as_list
from sslspark.supervision.hierarchy import Hierarchy
from sslspark.supervision.patterns import Rule, keyword_pattern
from sslspark.supervision.rules import USES_OF_A_CLASS, class_name, some_names
from sslspark.supervision.slips import CAMEL_HUMP, slips
from sslspark.supervision.targets import COARSE, NAMES, VoteKinds, WeakEvidence
from sslspark.supervision.taxonomy import Taxonomy
from sslspark.supervision.vote_columns import survey_votes
from sslspark.supervision.voters import Voters, vote_key

MOST_RELIABILITIES = 1 << 24
# With more classes, the sample would have too few rows for each name to be matched to a cluster.
MOST_NAMES = 2_000


class Settled(NamedTuple):
    classes: pa.Array
    kinds: VoteKinds
    voters: Voters
    hierarchy: Hierarchy | None
    other: int | None
    wordings: list[str]  # of each class, for a text's features to be compared with; empty if it has none

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to weigh."""
        return self.other is None and len(self.kinds) == 0 and not any(self.wordings)

    def evidence(self, votes: Blocks[Matrix], log: RunLog) -> WeakEvidence:
        """From the blocks that the voters cast."""
        kinds, votes = self.kinds, votes.keep()
        counts = votes.map(lambda cast: cast.getnnz(axis=0)).sum()
        totals = zip(kinds.sources, np.bincount(kinds.source, counts), strict=True)
        if unmatched := [name for name, total in totals if total == 0 and name not in (NAMES, COARSE)]:
            log.warn(f"{len(unmatched):,} of `rules` match no row: {some_names(unmatched)}")
        return WeakEvidence(kinds, votes, counts, self.other)


class Kind(NamedTuple):
    source: str
    key: str  # of the class or the parent that it votes for
    pattern: str | None = None


@dataclass(frozen=True)
class WeakSources:
    """As the user gave them. The columns of votes are among the table's `Columns`."""

    taxonomy: Taxonomy | None = None
    rules: Sequence[Rule] = ()
    other: Any = None
    unlabeled: Any = None
    are_tags: bool = False

    def __post_init__(self) -> None:
        if self.other is not None and not np.isscalar(self.other):
            raise InputError(f"`other` must be one label, not {self.other!r:.60}")

    @property
    def allowed(self) -> list[Any] | None:
        """The only labels that may be given."""
        return [*self.taxonomy.labels.values(), *as_list(self.other)] if self.taxonomy else None

    def label_type(self, header: pa.Schema, columns: Columns) -> pa.DataType:
        """For a table whose own labels have none."""
        values = [rule.label for rule in self.rules] + (self.allowed or as_list(self.other))
        kinds = [plain(header.empty_table()[name]).type for name in columns.weak_cols or []]
        if any(isinstance(label, str) for label in values):
            return pa.string()
        if len(set(map(type, values))) == 1:
            kinds.append(pa.array(values).type)
        return next((kind for kind in kinds if not (pa.types.is_null(kind) or pa.types.is_nested(kind))), pa.string())

    def settle(self, blocks: Blocks[TableBlock], columns: Columns, labels: pa.Array, log: RunLog) -> Settled:
        """`labels` are the distinct trusted ones, coarse and fine."""
        taxonomy, given, other = self.taxonomy or Taxonomy({}, {}, {}), labels.to_pylist(), as_list(self.other)
        families = {vote_key(name): list(map(vote_key, below)) for name, below in taxonomy.families.items()}
        self._refuse_unlisted(families)
        self._refuse_slips(given)
        stated = [*given, *(self.allowed or []), *(rule.label for rule in self.rules), *other]
        spellings = {vote_key(label): label for label in reversed(stated)}
        kinds = [Kind(rule.name, vote_key(rule.label), rule.pattern) for rule in self.rules]
        if columns.weak_cols:
            voted = survey_votes(
                blocks, columns.weak_cols, spellings, bool(self.taxonomy), self.unlabeled, self.are_tags, log
            )
            spellings |= voted.new_labels
            kinds += [Kind(name, key) for name, keys in voted.keys.items() for key in keys]
        wordings = self._wordings() if columns.text_col and len(taxonomy.labels) <= MOST_NAMES else {}
        spoken_for = {*map(vote_key, given + other), *(kind.key for kind in kinds), *wordings}
        classes, codes = _ordered({key: spellings[key] for key in _leaves(spoken_for, families)}, labels.type)
        families = {parent: kept for parent, below in families.items() if (kept := [k for k in below if k in codes])}
        parents = sorted(families, key=lambda parent: (len(families[parent]), parent))
        names = {key: _words(spellings[key]) for key in wordings}
        kinds += [Kind(NAMES, key, keyword_pattern(name)) for key, name in names.items() if _has_letters(name)]
        kinds += [Kind(COARSE, parent) for parent in parents]
        vote_kinds = _vote_kinds(kinds, spellings, codes, families)
        typed_parents = _typed([spellings[key] for key in parents], labels.type)
        return Settled(
            classes,
            vote_kinds,
            replace(_voters(kinds, columns), are_tags=self.are_tags),
            Hierarchy(typed_parents, vote_kinds.classes[vote_kinds.trusted]) if parents else None,
            codes[vote_key(self.other)] if other else None,
            [wordings.get(key, "") for key in codes],
        )

    def _refuse_unlisted(self, families: dict[str, list[str]]) -> None:
        if self.other is not None and vote_key(self.other) in {"", *families}:
            raise InputError(f"`other` needs a name that is no parent in `classes`, not {self.other!r}")
        if self.allowed is None:
            return
        for key, count in Counter(map(vote_key, self.taxonomy.labels if self.taxonomy else ())).items():
            if count > 1:
                raise InputError(f"`classes` has several names that look like {key!r}; keep one")
        allowed = set(map(vote_key, self.allowed))
        if outside := sorted({str(rule.label) for rule in self.rules if vote_key(rule.label) not in allowed}):
            raise InputError(f"`rules` has labels that are not among the classes: {some_names(outside)}")

    def _refuse_slips(self, given: list[Any]) -> None:
        if self.taxonomy or not self.rules:
            return
        counts = Counter(vote_key(rule.label) for rule in self.rules)
        counts |= Counter(dict.fromkeys(map(vote_key, given), USES_OF_A_CLASS))
        for slip, usual in slips(counts).items():
            raise InputError(
                f"`rules` has the label {slip!r}, one slip away from {usual!r}; correct it, or list both in `classes`"
            )

    def _wordings(self) -> dict[str, str]:
        if self.taxonomy is None:
            return {}
        descriptions, other = self.taxonomy.descriptions, set(map(vote_key, as_list(self.other)))
        parts = {vote_key(name): (_words(name), descriptions.get(name, "")) for name in self.taxonomy.leaves}
        wordings = {key: ": ".join(filter(_has_letters, both)) for key, both in parts.items() if key not in other}
        return {key: wording for key, wording in wordings.items() if wording}


def _leaves(keys: set[str], families: dict[str, list[str]]) -> list[str]:
    """A parent stands for those of its classes that have evidence of their own, or else for them all."""
    for parent in sorted(keys & families.keys(), key=lambda parent: len(families[parent])):
        keys = keys if keys & set(families[parent]) else keys | set(families[parent])
    return sorted(keys - families.keys())


def _ordered(labels: dict[str, Any], kind: pa.DataType) -> tuple[pa.Array, dict[str, int]]:
    """The labels in this type and in its order, and each one's place by its key."""
    typed, keys = _typed(labels.values(), kind), list(labels)
    order = pc.sort_indices(typed) if labels else pa.array([], pa.int64())
    return typed.take(order), {keys[place]: code for code, place in enumerate(order.to_pylist())}


def _vote_kinds(
    kinds: Sequence[Kind], spellings: dict[str, Any], codes: dict[str, int], families: dict[str, list[str]]
) -> VoteKinds:
    if len(kinds) * len(codes) > MOST_RELIABILITIES:
        raise InputError(
            f"{len(kinds):,} kinds of vote (a rule, a class name, or a column's value) for {len(codes):,} classes "
            f"are too many: their product may be {MOST_RELIABILITIES:,} at most"
        )
    masks = np.zeros((len(kinds), len(codes)), bool)
    for mask, kind in zip(masks, kinds, strict=True):
        mask[[codes[key] for key in families.get(kind.key, [kind.key])]] = True
    sources = {name: index for index, name in enumerate(dict.fromkeys(kind.source for kind in kinds))}
    source = np.array([sources[kind.source] for kind in kinds], int)
    return VoteKinds(tuple(sources), source, tuple(str(spellings[kind.key]) for kind in kinds), masks)


def _voters(kinds: Sequence[Kind], columns: Columns) -> Voters:
    looked_up: dict[str, dict[str, int]] = {}
    for index, kind in enumerate(kinds):
        if kind.pattern is None:
            looked_up.setdefault(kind.source, {})[kind.key] = index
    patterns = tuple((kind.pattern, index) for index, kind in enumerate(kinds) if kind.pattern)
    coarse = looked_up.pop(COARSE, {})
    return Voters(len(kinds), looked_up, tuple(columns.rule_cols or columns.text_col or ()), patterns, coarse)


def _typed(labels: Iterable[Any], kind: pa.DataType) -> pa.Array:
    texts = pa.array(
        [class_name(label) if isinstance(label, float) else str(label).strip() for label in labels], pa.large_string()
    )
    typed = convert(texts, kind)
    if typed.null_count:
        raise InputError(
            f"the labels are {kind}, which the class {texts.filter(typed.is_null())[0].as_py()!r} is not; "
            "give the labels as text, or name the class in their type"
        )
    for label, count in Counter(typed.to_pylist()).most_common(1):
        if count > 1:
            spelt = texts.filter(pc.equal(typed, label)).to_pylist()
            raise InputError(
                f"as {kind} labels, {some_names(spelt)} are one class; spell it one way in the votes and rules"
            )
    return typed


def _words(name: Any) -> str:
    """`card_arrival` and `CardArrival` are two words, but `C++` keeps its signs."""
    return " ".join(re.sub(r"[_/:|>]+|(?<=\w)[-.](?=\w)", " ", CAMEL_HUMP.sub(" ", str(name))).split())


def _has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))

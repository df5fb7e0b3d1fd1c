"""From distinct labels, as a `LabelForm` reads them, to the tags and the targets."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.data.values import convert
from sslspark.errors import InputError
from sslspark.supervision.rules import (
    KEYWORD_REMEDIES,
    PREDICT_REMEDIES,
    Clash,
    LabelRules,
    Remedies,
    refuse,
    twin_clashes,
)
from sslspark.supervision.targets import Targets
from sslspark.supervision.tasks import MOST_TAGS, NUMBER

NO_CLASSES = pa.array([NUMBER])


def vetted_tags(
    labels: pa.Array, counts: np.ndarray, kind: pa.DataType, rules: LabelRules, remedies: Remedies = KEYWORD_REMEDIES
) -> pa.Array:
    """In this type and its order. Those that look like mistakes are refused, as classes would be."""
    uses = Counter[str]()
    for tags, count in zip(tag_sets_of(labels), counts.tolist(), strict=True):
        uses.update(dict.fromkeys(tags, count))
    refuse_many_tags(len(uses))
    _refuse([*rules.clashes(uses, int(counts.sum())), *twin_clashes(uses)], uses, rules, remedies)
    return typed_tags(uses, kind).sort()


def vet_new_tags(labels: pa.Array, known: pa.Array, rules: LabelRules) -> None:
    """Those that a model has never seen."""
    names = set(map(str, known.to_pylist()))
    uses = Counter(tag for tags in tag_sets_of(labels) for tag in tags if tag not in names)
    _refuse(rules.new_clashes(uses, names), uses, rules, PREDICT_REMEDIES)


def _refuse(clashes: list[Clash], uses: Counter, rules: LabelRules, remedies: Remedies) -> None:
    if "-1" in uses and not (rules.accept or rules.classes or rules.marks_are_classes):
        clashes = [*clashes, Clash("-1", "looks like a mark for no label", is_mark=True)]
    refuse(clashes, lambda names: {name: f"used {uses[name]:,} time(s)" for name in names}, remedies)


def refuse_many_tags(count: int) -> None:
    if count > MOST_TAGS:
        raise InputError(f"there are {count:,} tags, and the limit is {MOST_TAGS:,}; drop the rarest")


def typed_tags(names: Iterable[str], kind: pa.DataType) -> pa.Array:
    texts = pa.array(names, pa.large_string())
    if (tags := convert(texts, kind)).null_count:
        raise InputError(f"the tags are {kind}, which {texts.filter(tags.is_null())[0].as_py()!r} is not")
    return tags


def tag_sets_of(labels: pa.Array) -> list[list[str]]:
    return list(map(json.loads, labels.to_pylist()))


def targets_of(task: str, labels: pa.Array, tags: pa.Array) -> tuple[Targets, pa.Array]:
    """And the tags, followed by any that only these labels have."""
    if task == NUMBER:
        return Targets(NUMBER, labels.cast(pa.float64()).to_numpy(zero_copy_only=False)[:, None]), tags
    sets = tag_sets_of(labels)
    names = sorted({tag for own in sets for tag in own})
    typed: dict[str, Any] = dict(zip(names, typed_tags(names, tags.type).to_pylist(), strict=True))
    places = {tag: place for place, tag in enumerate(dict.fromkeys([*tags.to_pylist(), *typed.values()]))}
    targets = Targets.of_tags([list({places[typed[tag]] for tag in own}) for own in sets], len(places))
    return targets, pa.array(places, tags.type)

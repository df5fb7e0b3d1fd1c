"""Which of the values in columns of votes name a class, and which abstain."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

from sslspark.data.blocks import TableBlock
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.params import as_list
from sslspark.supervision.marks import GAP_MARKS, may_be_mark
from sslspark.supervision.rules import some_names
from sslspark.supervision.slips import slips
from sslspark.supervision.sources import MOST_CLASSES, count_labels
from sslspark.supervision.targets import COARSE, NAMES
from sslspark.supervision.tasks import measurements
from sslspark.supervision.voters import column_votes, vote_key

# Among many votes, a value that only votes hold, and fewer than this, is a stray answer and no class.
FEWEST_VOTES, MANY_VOTES = 3, 100
ABSTENTIONS = {*GAP_MARKS, "-1", "abstain", ""}


class Voted(NamedTuple):
    keys: dict[str, list[str]]  # for each column, those of the labels that it votes for
    new_labels: dict[str, Any]  # by key: the commonest spelling of each that only the votes hold


def survey_votes(
    blocks: Blocks[TableBlock],
    names: Sequence[str],
    known: Collection[str],
    is_closed: bool,
    unlabeled: Any,
    are_tags: bool,
    log: RunLog,
) -> Voted:
    """`known` are the keys of the labels so far. If their list `is_closed`, no vote adds to it."""
    for name in {NAMES, COARSE} & set(names):
        raise InputError(f"the source {name!r} is sslspark's own; rename that column of `weak_cols`")
    columns = dict(zip(names, blocks.map(_count, names=names, are_tags=are_tags).sum(), strict=True))
    totals, spellings = Counter[str](), dict[str, Any]()
    for value, count in sorted(chain(*map(Counter.items, columns.values())), key=lambda pair: -pair[1]):
        totals[vote_key(value)] += count
        spellings.setdefault(vote_key(value), value)
    silent = (ABSTENTIONS - set(known)) | set(map(vote_key, as_list(unlabeled)))
    new = {key: count for key, count in totals.items() if key not in known and key not in silent}
    kept = [] if is_closed else _likely_classes(new, known, totals.total())
    if strays := [key for key in new if key not in kept]:
        shown, count = some_names([spellings[key] for key in strays]), sum(new[key] for key in strays)
        if count == sum(count for key, count in totals.items() if key not in silent):
            raise InputError(f"no vote in `weak_cols` names a class; they hold {shown}")
        log.warn(f"{count:,} vote(s) in `weak_cols` name no class, and abstain: {shown}")
    keys = {name: sorted(set(map(vote_key, counts)) - silent - set(strays)) for name, counts in columns.items()}
    if mute := [name for name in columns if not keys[name]]:
        log.warn(f"{len(mute):,} of `weak_cols` hold no vote: {some_names(mute)}")
    return Voted(keys, {key: spellings[key] for key in kept})


def _likely_classes(counts: dict[str, int], known: Collection[str], n_votes: int) -> list[str]:
    if fractions := measurements(counts):
        raise InputError(f"`weak_cols` must hold labels, but has measurements such as {fractions[0]}")
    mistyped, fewest = slips(counts | dict.fromkeys(known, n_votes)), FEWEST_VOTES if n_votes >= MANY_VOTES else 1
    return [key for key, count in counts.items() if count >= fewest and key not in mistyped and not may_be_mark(key)]


def _count(block: TableBlock, names: Sequence[str], are_tags: bool) -> tuple[Counter, ...]:
    counts = []
    for name in names:
        column = column_votes(block, name, are_tags)[1]
        if column.null_count < len(column) and len(column.unique()) > MOST_CLASSES:
            raise InputError(f"column {name!r} has over {MOST_CLASSES:,} different values, so it holds no votes")
        found = count_labels(column) if column.null_count < len(column) else Counter()
        counts.append(Counter({value: count for value, count in found.items() if value == value}))  # not NaN
    return tuple(counts)

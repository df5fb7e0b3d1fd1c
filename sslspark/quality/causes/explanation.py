"""The labelled rows, the votes, and the terms or columns behind each prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import chunks
from sslspark.corpus import Rows
from sslspark.data.blocks import TableBlock, plain
from sslspark.data.columns import BECAUSE
from sslspark.engine import Blocks
from sslspark.methods.weak.model import Weighed
from sslspark.pipeline import Labelled
from sslspark.quality.causes.effects import Effects
from sslspark.quality.causes.neighbours import labelled_causes
from sslspark.quality.causes.parts import Splitter, best_of_rows
from sslspark.quality.inferred import look_up
from sslspark.scores import UNLABELED, Scores
from sslspark.supervision.targets import COARSE, NAMES, VoteKinds

MEASURED_ROWS, DONORS, MOST_VOTES = 10_000, 1_000, 3
TEXT = pa.large_string()


def explained(labelled: Labelled, numbers: np.ndarray | None = None, with_terms: bool = True) -> Blocks[pa.Table]:
    """For these rows or for all, in the corpus's order: `labelled_rows`, `votes`, `terms` and `because`."""
    source = labelled.source
    corpus, weak = source.corpus, source.corpus.supervision.weak
    asked = source.blocks.map(
        lambda block: np.ones(len(block), bool) if numbers is None else np.isin(block.numbers, numbers)
    )
    predictions = labelled.scores.map(_inferred, corpus.supervision.labels, asked).keep()
    given, causes = labelled_causes(corpus, predictions)
    rate = MEASURED_ROWS / max(corpus.n_rows if numbers is None else len(numbers), 1)
    model = labelled.model.model
    explainer = Explainer(
        plain(look_up(source.blocks, given, [])[0]),
        _effects(labelled, predictions, rate) if with_terms else None,
        # Of the model, only what weighs votes and names travels to the blocks.
        replace(model, blend=None, student=None, rejector=None) if isinstance(model, Weighed) else None,
        weak.kinds if weak else None,
        weak.other if weak else None,
    )
    return source.blocks.map(
        explainer.explain, corpus.blocks, asked, predictions, causes, *([weak.votes] if weak else [])
    )


def with_explanations(labelled: Labelled, name: str) -> Labelled:
    """With a column `because` among those that are added."""
    field = pa.field(name, pa.string())
    added = labelled.added.map(lambda own, causes: own.append_column(field, causes[BECAUSE]), explained(labelled))
    return replace(labelled, added=added.keep(), schema=labelled.schema.append(field))


@dataclass(frozen=True)
class Explainer:
    ids: pa.Array  # of the labelled rows
    effects: Effects | None
    model: Weighed | None
    kinds: VoteKinds | None
    other: int | None

    def explain(
        self, block: TableBlock, rows: Rows, asked: np.ndarray, y: np.ndarray, causes: np.ndarray, votes: Any = None
    ) -> pa.Table:
        table, y, causes = block.table.filter(asked), y[asked], causes[asked]
        places, ranks = np.nonzero(causes >= 0)
        lists = {
            "labelled_rows": best_of_rows(
                places, -ranks, self.ids.take(causes[places, ranks]), len(y), causes.shape[1]
            ),
            "votes": self._votes(rows.X[asked], votes[asked], y) if votes is not None else _no_lists(len(y)),
            "terms": self.effects.strongest(table, y) if self.effects else _no_lists(len(y)),
        }
        parts = self.effects.splitter.heading if self.effects else ""
        headed = {"votes: ": lists["votes"], f"{parts}: ": lists["terms"], "labelled rows: ": lists["labelled_rows"]}
        outcome = pa.array(["", "; given", "; fits no class"], TEXT).take(
            np.where(rows.labelled[asked], 1, 2 * (y == self.other))
        )
        clauses = pc.binary_join_element_wise(outcome, *map(_clause, headed, headed.values()), pa.scalar("", TEXT))
        because = pc.if_else(pc.equal(clauses, ""), None, pc.utf8_slice_codeunits(clauses, 2, 1 << 30))
        return pa.table({**lists, BECAUSE: because.cast(pa.string())})

    def _votes(self, X: Any, votes: Any, y: np.ndarray) -> pa.Array:
        """Those that raise the odds of the class y, by how much."""
        assert self.model and self.kinds is not None
        kinds, cast, (*_, on_votes, on_names) = self.kinds, votes.tocoo(), self.model.weights
        strengths = np.where(
            kinds.trusted[cast.col], np.inf, on_votes * self.model.reliabilities[cast.col, y[cast.row]]
        )
        rows, found = cast.row, cast.col
        if self.model.names:
            logits = (self.model.names.logits(X[span]) for span in chunks(len(y), kinds.classes.shape[1]))
            leads = np.concatenate(
                [np.column_stack([part.argmax(axis=1), part.max(axis=1) - part.mean(axis=1)]) for part in logits]
            )
            rows, found = np.append(rows, np.arange(len(y))), np.append(found, np.full(len(y), len(kinds)))
            strengths = np.append(strengths, on_names * leads[:, 1] * (leads[:, 0] == y))
        wordings = {NAMES: "the name {!r} is in the text", COARSE: "the coarse label {!r}"}
        names = [
            wordings[name].format(label) if (name := kinds.sources[source]) in wordings else f"{name} says {label!r}"
            for source, label in zip(kinds.source, kinds.labels, strict=True)
        ]
        kept = (strengths > 0) & (y[rows] != UNLABELED)
        shown = pa.array([*names, "the text is most like this class's name"], TEXT).take(found[kept])
        return best_of_rows(rows[kept], strengths[kept], shown, len(y), MOST_VOTES)


def _inferred(scores: Scores, y: np.ndarray, asked: np.ndarray) -> np.ndarray:
    return np.where(asked & (y == UNLABELED), scores.winners()[0], UNLABELED)


def _effects(labelled: Labelled, predictions: Blocks[np.ndarray], rate: float) -> Effects | None:
    source, model = labelled.source, labelled.model
    if model.model is None or model.sequential or source.columns.features_col:
        return None
    names = [name for name in source.columns.used if name not in (source.columns.id_col, source.columns.label_col)]

    def drawn(block: TableBlock, y: np.ndarray) -> tuple[list[pa.Table], list[np.ndarray], list[pa.Table]]:
        table, rows = block.table.select(names), block.sample(rate)
        rows = rows[y[rows] != UNLABELED]
        return [table.take(rows)], [y[rows]], [table.take(block.sample(DONORS / n_rows))]

    n_rows = source.corpus.n_rows
    tables, y, others = source.blocks.map(drawn, predictions).sum()
    rows, donors = pa.concat_tables(tables), pa.concat_tables(others)
    if not len(rows) or not (splitter := Splitter.fit(source.columns, donors)).names:
        return None
    # Dropping any common word makes a text unusual, which lowers every class's confidence alike.
    return Effects.measure(replace(model, vocabulary=None), splitter, rows, np.concatenate(y), donors)


def _no_lists(count: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.zeros(count + 1, np.int32), pa.array([], TEXT))


def _clause(heading: str, lists: pa.Array) -> pa.Array:
    joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, lists.values.cast(TEXT)), pa.scalar(", ", TEXT))
    headed = pc.binary_join_element_wise(pa.scalar(f"; {heading}", TEXT), joined, pa.scalar("", TEXT))
    return pc.if_else(pc.equal(joined, ""), pa.scalar("", TEXT), headed)

"""Abstention, and the columns that labelling and prediction add to a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sslspark.arrays import to_dense
from sslspark.data.columns import NUMBER_COLUMNS, OUTPUT_COLUMNS, refuse_clashes
from sslspark.decision.estimates import Estimates
from sslspark.errors import InputError
from sslspark.scores import UNLABELED, Scores
from sslspark.supervision.hierarchy import Hierarchy
from sslspark.supervision.tasks import CLASSES, NUMBER

SOURCES = ("given", "inferred", "none")
MOST_PROBABILITY_COLUMNS = 256


@dataclass(frozen=True)
class Outputs:
    """Which columns a prediction adds, and how sure it must be."""

    probabilities: bool = False
    min_confidence: float = 0.0
    output_prefix: str = ""

    def schema(self, names: Sequence[str], classes: pa.Array, kind: pa.DataType, task: str = CLASSES) -> pa.Schema:
        """Of the columns to add to a table with these `names`, which is refused if it has one of them."""
        if self.probabilities and len(classes) > MOST_PROBABILITY_COLUMNS:
            raise InputError(f"`probabilities` takes at most {MOST_PROBABILITY_COLUMNS} classes, not {len(classes):,}")
        types = dict(zip(OUTPUT_COLUMNS, (kind, pa.float64(), pa.string()), strict=True))
        if task == NUMBER:
            if self.probabilities or self.min_confidence:
                raise InputError("a number has an interval, and no `probabilities` or `min_confidence`; see `coverage`")
            types = dict.fromkeys(NUMBER_COLUMNS, pa.float64()) | {NUMBER_COLUMNS[-1]: pa.string()}
        types |= {f"probability_{label}": pa.float32() for label in classes.to_pylist() * self.probabilities}
        schema = pa.schema((self.output_prefix + name, kind) for name, kind in types.items())
        refuse_clashes(names, schema.names)
        return schema

    def decide(self, scores: Scores, hierarchy: Hierarchy | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, or UNLABELED below the least confidence; and the confidence, as it is written.

        A row that is sure only of a parent gets that. Parents are counted down from UNLABELED.
        """
        winners, confidence = scores.winners()
        confidence = confidence.astype(np.float64)
        winners = np.where(confidence >= self.min_confidence, winners, UNLABELED)
        if hierarchy and len(unsure := np.flatnonzero((winners == UNLABELED) & scores.has_evidence)):
            parents, sums = hierarchy.nearest_sure(scores[unsure], self.min_confidence)
            winners[unsure] = UNLABELED - 1 - parents
            confidence[unsure] = np.where(parents >= 0, sums, confidence[unsure])
        return winners, confidence

    def columns(
        self,
        scores: Scores | Estimates,
        y: np.ndarray,
        classes: pa.Array,
        schema: pa.Schema,
        hierarchy: Hierarchy | None = None,
    ) -> pa.Table:
        if isinstance(scores, Estimates):
            columns, unknown = scores.columns(classes, schema[0].type, self.min_confidence)
            columns.append(_sources(y, unknown))
            if self.probabilities:
                probabilities = to_dense(scores.expected[:, : len(schema) - len(columns)]).T
                columns += [pa.array(column, mask=~scores.has_evidence) for column in probabilities]
            return pa.table(columns, schema.names)
        (winners, confidence), kind, n_classes = self.decide(scores, hierarchy), schema[0].type, len(classes)
        unknown = winners == UNLABELED
        if hierarchy and self.min_confidence:
            classes = pa.concat_arrays([classes, hierarchy.parents.cast(classes.type)])
            winners = np.where(winners < UNLABELED, n_classes + UNLABELED - 1 - winners, winners)
        predictions = classes.take(pa.array(winners, mask=unknown))
        if pa.types.is_dictionary(kind):
            indices = pa.array(winners, kind.index_type, mask=unknown)
            predictions = pa.DictionaryArray.from_arrays(indices, classes.cast(kind.value_type), ordered=kind.ordered)
        columns = [predictions.cast(kind), confidence, _sources(y, unknown)]
        if self.probabilities:
            probabilities = scores.distributions(n_classes).T[: len(schema) - len(columns)]
            columns += [pa.array(column, pa.float32(), mask=confidence == 0) for column in probabilities]
        return pa.table(columns, schema.names)


def _sources(y: np.ndarray, unknown: np.ndarray) -> pa.Array:
    return pa.array(SOURCES).take(np.where(y != UNLABELED, 0, 1 + unknown))

"""What the online methods share: `partial_fit`, and `fit` as a stream in random order."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from sslspark.arrays import as_matrix, hash_uniform, spans
from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.engine import LocalEngine
from sslspark.errors import InputError
from sslspark.features.projection import DENSE_SAMPLE_ROWS, Projection, is_wide
from sslspark.methods.base import Method
from sslspark.methods.declarations import as_for_graphs, require_labelled
from sslspark.methods.fit import FEATURES
from sslspark.methods.frames import is_mixed
from sslspark.methods.online.stream import State, Stream
from sslspark.params import check_parameters, declared, integer, one_of, param
from sslspark.pipeline import seeded
from sslspark.scores import UNLABELED, Scores
from sslspark.supervision.arrays import encode_labels, vetted_labels

# Until a stream has this many rows, it starts afresh in a better-informed space each time they double.
OPENING_ROWS = 2_000
PERIODS_IN_A_HORIZON = 4


@declared
class OnlineMethod(Method):
    """A method implements `_start` and `_update` on points, and keeps all that it knows in the state."""

    distributed: ClassVar[bool] = False
    reads_in_order = True

    horizon: int | None = param(
        None,
        "for a stream that drifts, the rows over which the past's weight falls by a factor e; None forgets nothing",
        integer(10),
        one_of(None),
    )
    class_shares: Any = class_shares_param()
    metric: str = as_for_graphs("metric")
    n_components: int | str = param(
        "auto",
        "principal components to learn in: auto keeps 80% of the variance, in 32 to 128, "
        "except that partial_fit keeps all of a dense stream's features",
        integer(1),
        one_of("auto"),
    )

    def _start(self, sample: np.ndarray, corpus: Corpus) -> State:
        """The state before any row, from some of the first points."""
        raise NotImplementedError

    def _update(self, state: Any, points: Rows, corpus: Corpus) -> State:
        """The state after these points, numbered in order of arrival. `corpus` counts all the labels so far."""
        raise NotImplementedError

    def _learn(self, corpus: Corpus) -> Fit:
        projection = Projection.fit(corpus.dataset, self.metric, self.n_components).in_double()
        points = Rows.stack(corpus.blocks.map(projection.place).collect())
        require_labelled(points.labelled.sum())
        state = self._start(points.X[:: len(points) // DENSE_SAMPLE_ROWS + 1], corpus)
        stream = Stream(projection, state, corpus.n_rows, corpus.supervision.counts, corpus.seed, None)
        if self.horizon:
            return self._follow(stream, corpus)
        # The table's order says nothing about time, and may well follow the classes.
        order = np.argsort(hash_uniform(points.numbers, corpus.seed + 1))
        points = Rows(np.arange(len(order)), points.X[order], points.y[order])
        stream = replace(stream, state=self._update(state, points, corpus))
        return Fit(None, stream)

    def _follow(self, stream: Stream, corpus: Corpus) -> Fit:
        """Take a drifting table in its order, and label each row by the model of its own time."""
        blocks = []
        for rows in corpus.blocks.collect():
            parts = [stream.fitted_scores(rows[:0])]
            for span in self._periods(len(rows)):
                stream = replace(stream, state=self._advanced(stream.state, stream.projection, rows[span], corpus))
                parts.append(stream.fitted_scores(rows[span]))
            blocks.append(Scores.stack(parts))
        return Fit(corpus.engine.scatter(blocks), stream)

    def _periods(self, n_rows: int) -> Iterator[slice]:
        """Spans of rows within which drift can be ignored."""
        return spans(n_rows, self.horizon // PERIODS_IN_A_HORIZON if self.horizon else n_rows)

    def _advanced(self, state: State, projection: Projection, rows: Rows, corpus: Corpus) -> State:
        points = projection.place(rows)
        for span in self._periods(len(points)):
            state = self._update(state, points[span], corpus)
        return state

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn from the stream's next rows, of which any or all may be unlabeled.

        A class may first appear at any time; `classes` names some before they have a label.
        """
        check_parameters(self)
        if self._table_model and self._table_model.columns.features_col is None:
            raise InputError(
                "this model derives its features from a table's columns; partial_fit needs one fitted on vectors"
            )
        if is_mixed(X):
            raise InputError("partial_fit takes only numbers, without gaps; this frame has text, categories or gaps")
        stream: Stream | None = getattr(self, "model_", None)
        X = as_matrix(validate_data(self, X, reset=stream is None, **FEATURES))
        y = np.full(X.shape[0], UNLABELED) if y is None else column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        named = encode_labels(np.asarray([] if classes is None else classes))[0]
        present, codes = vetted_labels(y, known=[*named.tolist(), *([] if stream is None else self.classes_.tolist())])
        known = present[:0] if stream is None else self.classes_
        everyone = _union(known, present, named)
        codes = np.append(_places(present, everyone), [UNLABELED])[codes]
        with LocalEngine(1) as engine:
            corpus = Corpus.from_arrays(engine, X, codes, everyone)
            if stream is None:
                corpus = seeded(corpus, self.random_state)
            else:
                stream = stream.widened(_places(known, everyone), len(everyone))
                supervision = replace(corpus.supervision, counts=corpus.supervision.counts + stream.label_counts)
                corpus = replace(corpus, supervision=supervision, seed=stream.seed)
            numbers = np.arange(len(codes)) + (0 if stream is None else stream.n_rows)
            self.model_ = self._continued(stream, Rows(numbers, X, codes), corpus)
        self.classes_, self.sparse_input_ = everyone, sp.issparse(X)
        return self

    def _continued(self, stream: Stream | None, rows: Rows, corpus: Corpus) -> Stream:
        n_rows, opening = int(rows.numbers[-1]) + 1, None
        if stream is None:
            opening = rows
        elif stream.opening is not None:
            opening = Rows.stack([stream.opening, rows])
        if opening is not None and (stream is None or n_rows.bit_length() > stream.n_rows.bit_length()):
            rows, sample = opening, opening.X[:: len(opening) // DENSE_SAMPLE_ROWS + 1]
            # The first rows' principal axes may not be those of the later ones.
            count = None if self.n_components == "auto" and not is_wide(sample) else self.n_components
            projection = Projection.from_rows(sample, self.metric, count, corpus.seed).in_double()
            state = self._start(projection.transform(sample)[0], corpus)
        else:
            assert stream is not None
            projection, state = stream.projection, stream.state
        state = self._advanced(state, projection, rows, corpus)
        # Copied, because the caller may fill the same array with its next batch.
        opening = opening[np.arange(n_rows)] if opening is not None and n_rows < OPENING_ROWS else None
        return Stream(projection, state, n_rows, corpus.supervision.counts, corpus.seed, opening)


def _union(*groups: np.ndarray) -> np.ndarray:
    named = [group for group in groups if len(group)]
    if len({isinstance(group[0], str) for group in named}) > 1:
        raise InputError(f"the labels mix text and numbers: {', '.join(repr(g.tolist()[0]) for g in named)}")
    return np.unique(np.concatenate(named)) if named else groups[0]


def _places(some: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.searchsorted(classes, some.astype(classes.dtype)).astype(np.int32)

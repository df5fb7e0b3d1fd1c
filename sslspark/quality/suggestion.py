"""Which rows to label next: those that stand for the most rows still in doubt.

With k(i, j) the similarity of two rows and u(j) the doubt about row j, the chosen rows S make

    sum over j of  u(j) max over i in S and the labelled rows of k(i, j)

large. This facility-location objective is submodular, so taking the best row each time comes within
1 - 1/e of the optimum, and the first rows of a list are themselves a good list.

Such rows say nothing about the accuracy on the corpus, so a quarter of a list is drawn at random.
"""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from sslspark.arrays import Matrix, as_matrix
from sslspark.corpus import Corpus
from sslspark.engine import Blocks, LocalEngine
from sslspark.graph.search import nearest
from sslspark.methods.base import Method, make_method
from sslspark.methods.fit import FEATURES
from sslspark.methods.frames import is_mixed, read_frame
from sslspark.options import OPTIONS
from sslspark.pipeline import seeded, solve
from sslspark.quality.pool import Candidates
from sslspark.registry import DEFAULT_METHOD
from sslspark.scores import UNLABELED, Scores
from sslspark.supervision.array_tasks import Encoded, array_task, encode_targets, without_lists
from sslspark.supervision.arrays import encode_labels
from sslspark.supervision.tasks import CLASSES
from sslspark.validation.held_out import FEWEST_HELD_OUT
from sslspark.validation.random_rows import labelled_at_random, next_at_random

RANDOM_EVERY, ENOUGH_RANDOM = 4, 25
POOL_ROWS, POOL_ROWS_PER_SUGGESTION = 8_000, 6
# A row is compared with the rows of about this many of the neighbourhoods that the labels will have.
NEIGHBOURHOODS = 4
MOST_LINKS = 1 << 22


def suggest(
    X: Any, y: Any = None, budget: int = 100, *, method: str | Method = DEFAULT_METHOD, **params: Any
) -> np.ndarray:
    """The indices of the `budget` unlabeled rows most worth labelling, the best first.

    In y, -1, None or NaN marks an unlabeled row, and every row may be one. Once there are two classes,
    `method` is fitted with `params`, such as `random_state`, to see where it is unsure. From 40 labels on,
    a quarter of the rows are drawn at random; a later fit recognises those, and estimates its accuracy from them.

    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> suggest(X, [0, -1, -1, -1, -1, -1], budget=1).tolist()
    [4]
    """
    OPTIONS["budget"].checked(budget)
    estimator = make_method(method, params)
    X = X if (is_frame := is_mixed(X)) else as_matrix(check_array(X, input_name="X", **FEATURES))
    task = CLASSES if y is None else array_task(y) if (said := estimator._intake["task"]) == "auto" else said
    if task == CLASSES:
        labels = Encoded(
            *encode_labels(np.full(X.shape[0], UNLABELED) if y is None else column_or_1d(without_lists(y)))
        )
    else:
        labels = encode_targets(y, task)
    classes, codes, targets, _ = labels
    check_consistent_length(X, codes)
    with LocalEngine() as engine:
        source = read_frame(engine, X, labels, estimator.blends_inputs) if is_frame else None
        corpus = seeded(
            source.corpus if source else Corpus.from_arrays(engine, X, codes, classes, targets), estimator.random_state
        )
        rows, _ = suggest_with(
            corpus, budget, solve(estimator, corpus).scores if corpus.supervision.can_teach else None
        )
    corpus.log.raise_warnings()
    return rows


def suggest_with(
    corpus: Corpus, budget: int, scores: Blocks[Scores] | None, first: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The `first` rows, then the `most_useful` ones mixed with random ones; and which are random."""
    useful = most_useful(corpus, budget, scores)
    random = next_at_random(corpus, _random_count(corpus, len(useful)))
    leading = np.array(first, int)[~np.isin(first, random)][: len(useful) - len(random)]
    useful = useful[~np.isin(useful, [*random, *leading])][: len(useful) - len(random) - len(leading)]
    mixed = np.insert(useful, np.arange(1, len(random) + 1) * len(useful) // max(len(random), 1), random)
    rows = np.concatenate([leading, mixed])
    if len(rows) < budget:
        corpus.log.warn(f"only {len(rows):,} unlabeled rows could be suggested, not {budget:,}")
    return rows, np.isin(rows, random)


def _random_count(corpus: Corpus, budget: int) -> int:
    """None while the labels are too few for an estimate; then up to half a round, until there are enough."""
    if (due := (corpus.n_labelled + budget) // RANDOM_EVERY) < FEWEST_HELD_OUT:
        return 0
    lacking = min(due, ENOUGH_RANDOM) - len(labelled_at_random(corpus).numbers)
    return int(np.clip(lacking, budget // RANDOM_EVERY, budget // 2))


def most_useful(corpus: Corpus, budget: int, scores: Blocks[Scores] | None = None) -> np.ndarray:
    """Row numbers, the best first. Without a fit's `scores`, every unlabeled row is equally in doubt."""
    with corpus.engine.scope(), corpus.log.stage("suggest"):
        pool = Candidates.draw(corpus, max(POOL_ROWS, POOL_ROWS_PER_SUGGESTION * budget), scores)
        if len(pool.numbers) == 0:
            return pool.numbers
        similarities, covered = _similarities(pool, int(budget))
        return pool.numbers[cover_greedily(similarities, pool.weights, covered, budget)]


def cover_greedily(similarities: Matrix, weights: np.ndarray, covered: np.ndarray, budget: int) -> list[int]:
    """The rows of `similarities` that in turn add most to `weights @ covered`, where covered is a running maximum."""
    covered, chosen = covered.copy(), list[int]()
    # Gains only shrink, so a row's last gain bounds its next, and most rows are never looked at again.
    bounds = [(-np.inf, row) for row in range(similarities.shape[0])]
    while bounds and len(chosen) < budget:
        row = heapq.heappop(bounds)[1]
        links = slice(*similarities.indptr[row : row + 2])
        others, values = similarities.indices[links], similarities.data[links]
        gain = float(np.maximum(values - covered[others], 0) @ weights[others])
        if bounds and gain < -bounds[0][0]:
            heapq.heappush(bounds, (-gain, row))
        else:
            chosen.append(row)
            covered[others] = np.maximum(covered[others], values)
    return chosen


def _similarities(pool: Candidates, budget: int) -> tuple[Matrix, np.ndarray]:
    """Between the pool's rows, and from each to the labelled rows: exp(-2 d^2 / (r_i r_j)).

    A row's r is the radius of a neighbourhood that one label will stand for, so that sparse regions
    get their share of the labels.
    """
    size, n_labelled = len(pool.numbers), pool.labelled.shape[0]
    neighbourhood = max(size // (budget + n_labelled), 4)
    links = min(NEIGHBOURHOODS * neighbourhood, MOST_LINKS // size, size)
    distances, others = nearest(pool.points, pool.points, links)
    rank = min(neighbourhood, links - 1)
    # Among copies the radius is zero, and their rounding errors must not pass for distances.
    least = 1e-4 * float(distances[:, -1].mean()) + 1e-30
    radii = np.sqrt(distances[:, rank] + least)
    values = np.exp(-2 * distances / (radii[:, None] * radii[others]))
    toward = sp.csr_matrix((values.ravel(), others.ravel(), np.arange(size + 1) * links), (size, size))
    covered = np.zeros(size, np.float32)
    if n_labelled:
        gaps, closest = nearest(pool.points, pool.labelled, 1)
        own_radii = np.sqrt(nearest(pool.labelled, pool.points, rank + 1)[0][:, -1] + least)
        covered = np.exp(-2 * gaps[:, 0] / (radii * own_radii[closest[:, 0]]))
    return toward.T.tocsr(), covered

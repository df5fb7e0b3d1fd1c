"""Cluster all the rows, then label each cluster from the labels that fell in it."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.cluster import AffinityPropagation, MeanShift

from sslspark.arrays import groups, reciprocal, row_sums, to_dense
from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.novelty import squared_radius_of
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.features.projection import Projection, is_wide
from sslspark.methods.base import Method
from sslspark.methods.cluster.linkage import LINKAGES, linked_clusters
from sslspark.methods.cluster.partitions import (
    Centres,
    LabelledClusters,
    NearestClustered,
    Partition,
    Predicted,
    probabilities,
)
from sslspark.methods.cluster.settings import MOST_AUTOMATIC_CLUSTERS
from sslspark.methods.declarations import ProjectionSettings, require_labelled
from sslspark.methods.learners.classifiers import Learned
from sslspark.methods.learners.wrapped import Learner, learner_param
from sslspark.params import Rule, declared, integer, one_of, param
from sslspark.solvers.kmeans import bagged_kmeans

# For clusterers that compare all pairs.
MOST_ROWS = 20_000
# A clusterer that can place other rows is fitted on no more than about this many.
CLUSTERED_ROWS = 100_000
MOST_CENTRES = 20_000
SAMPLE_ROWS, MOST_LABELS = 5_000, 50_000


def _is_clusterer(value: Any) -> bool:
    return not isinstance(value, type) and hasattr(value, "fit_predict") and hasattr(value, "get_params")


def _learner_param() -> Any:
    usual = learner_param("what labels a cluster: the majority of its labels, or a learner fitted to them").metadata
    return param("majority", usual["meaning"], one_of("majority"), *usual["rules"])


@declared
class ClusterThenLabel(ProjectionSettings, Method):
    """Clusters the labelled and unlabeled rows together, and learns within each cluster from its labels.

    >>> import numpy as np
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0], [4.0], [6.0], [7.0]])
    >>> ClusterThenLabel(clusterer="single").fit(X, [0, -1, -1, -1, -1, 1, -1]).transduction_.tolist()
    [0, 0, 0, 0, 0, 1, 1]
    """

    helps = "the rows fall into clusters, and each cluster is mostly of one class"
    reports = "n_clusters n_unlabeled_clusters"

    clusterer: Any = param(
        "kmeans",
        "k-means, a linkage for hierarchical clustering, or your own, which sees the features as they are",
        one_of("kmeans", *LINKAGES),
        Rule("a scikit-learn clusterer", _is_clusterer),
    )
    n_clusters: int | str = param(
        "auto",
        "for a named clusterer; auto cuts a linkage's tree where labels disagree, and gives k-means one for each "
        "label, up to 200, but at least twice the classes",
        integer(1),
        one_of("auto"),
    )
    n_runs: int = param(8, "runs of k-means, whose verdicts are averaged", integer(1))
    estimator: Any = _learner_param()
    unlabeled_clusters: str = param(
        "learner",
        "a cluster without labels gets the mean probabilities of a learner fitted to all the labels, or no label",
        one_of("learner", "none"),
    )

    def _learn(self, corpus: Corpus) -> Fit:
        projection, points = corpus.projected[0].in_double(), corpus.projected[1]
        partition = self._cluster(corpus, projection, points)
        sample = corpus.sample(SAMPLE_ROWS, MOST_LABELS)
        located, placed = projection.transform(sample.X)
        sample, located = sample[placed], located[placed]
        require_labelled(sample.labelled.sum())
        parts, diagnostics = self._label(sample, partition.assign(sample.X, located), partition.count, corpus)
        return Fit(None, LabelledClusters(projection, partition, *parts, squared_radius_of(located)), diagnostics)

    def _check(self, corpus: Corpus) -> None:
        super()._check(corpus)
        if self.clusterer in LINKAGES and self.n_components is None and is_wide(corpus.sample(1, 1).X):
            raise InputError("a linkage needs dense points; for so many sparse columns, set n_components")
        if not isinstance(self.clusterer, str) and self.n_clusters != "auto":
            raise InputError("n_clusters has no effect on your own clusterer; set it there")
        if self.clusterer != "kmeans" and not self._predicts() and corpus.n_rows > MOST_ROWS:
            raise InputError(
                f"clusterer={self.clusterer!r} may compare all pairs and takes at most {MOST_ROWS:,} rows, "
                f"not {corpus.n_rows:,}; clusterer='kmeans' scales"
            )

    def _predicts(self) -> bool:
        """Whether the clusterer is one that scales, and places rows itself."""
        return hasattr(self.clusterer, "predict") and not isinstance(self.clusterer, AffinityPropagation | MeanShift)

    def _cluster(self, corpus: Corpus, projection: Projection, points: Corpus) -> Partition:
        if self.clusterer == "kmeans":
            usual = max(min(corpus.n_labelled, MOST_AUTOMATIC_CLUSTERS), 2 * corpus.n_classes)
            count = usual if isinstance(self.n_clusters, str) else self.n_clusters
            if count * self.n_runs > MOST_CENTRES and count != usual:
                raise InputError(f"n_clusters times n_runs is at most {MOST_CENTRES:,}, not {count * self.n_runs:,}")
            return Centres(bagged_kmeans(points.dataset, count, min(self.n_runs, max(MOST_CENTRES // count, 1))))
        rows = corpus.sample(CLUSTERED_ROWS, CLUSTERED_ROWS)
        located, placed = projection.transform(rows.X)
        X, located = rows.X[placed], located[placed]
        if isinstance(self.clusterer, str):
            wanted = None if isinstance(self.n_clusters, str) else self.n_clusters
            clusters = linked_clusters(to_dense(located), rows.y[placed], self.clusterer, wanted)
        else:
            clusterer = clone(self.clusterer)
            if clusterer.get_params().get("random_state", 0) is None:
                clusterer.set_params(random_state=corpus.seed)
            clusters = np.asarray(clusterer.fit_predict(X))
        count = int(clusters.max(initial=0)) + 1
        if self._predicts():
            return Predicted(clusterer, count)
        return NearestClustered(located, np.where(clusters < 0, count, clusters), count)

    def _label(
        self, sample: Rows, assigned: np.ndarray, count: int, corpus: Corpus
    ) -> tuple[tuple[np.ndarray, tuple[Learned, ...], np.ndarray], Diagnostics]:
        """Each cluster's votes; the learners, the first fitted to all the labels; and which one each cluster asks."""
        voting, n_classes = self.estimator == "majority", corpus.n_classes
        learner = Learner.prepare("auto" if voting else self.estimator, sample, n_classes, corpus.seed)
        given, homes = sample[sample.labelled], assigned[sample.labelled]
        inputs = learner.inputs(given.X)[0]

        def fit(chosen: np.ndarray) -> Learned:
            return learner.model(learner.fit(inputs[chosen], given.y[chosen], np.ones(len(chosen))))

        learners = [fit(np.arange(len(given)))]
        starts = np.arange(0, assigned.size + 1, assigned.shape[1])
        members = sp.csr_matrix((np.ones(assigned.size), assigned.ravel(), starts), (len(sample), count + 1))
        learned = members.T @ probabilities(learners[0], sample.X)
        sizes = np.bincount(members.indices, None, count + 1)
        counts = np.zeros((count + 1, n_classes))
        np.add.at(counts, (homes, given.y[:, None]), 1)
        # Worth less than one label, the learner's probabilities only break ties and fill in.
        votes = counts + learned * reciprocal(2.0 * sizes)[:, None] + 1 / (2 * n_classes)
        votes /= row_sums(votes)[:, None]

        # Rows in no cluster, or in one that the sample missed, have only the learner to go by.
        learner_of = np.where((sizes == 0) | (np.arange(count + 1) == count), 0, -1)
        refusals = []
        for cluster, places in () if voting else groups(homes.ravel()):
            chosen = places // homes.shape[1]
            if cluster < count and np.count_nonzero(counts[cluster]) > 1:
                try:
                    own = fit(chosen)
                    probabilities(own, given.X[chosen[:1]])  # some learners only now find their rows too few
                except ValueError as error:
                    refusals.append(" ".join(str(error).split()))
                else:
                    learner_of[cluster] = len(learners)
                    learners.append(own)
        if refusals:
            corpus.log.warn(f"the learner refused {len(refusals)} cluster(s), which vote instead: {refusals[0]}")
        votes[learner_of >= 0] = 0
        unlabeled = ~counts.any(axis=1) | (np.arange(count + 1) == count)
        if self.unlabeled_clusters == "none":
            votes[unlabeled], learner_of[unlabeled] = 0, -1
        n_runs = assigned.shape[1]
        found = Diagnostics(n_clusters=count // n_runs, n_unlabeled_clusters=round(unlabeled[:-1].sum() / n_runs))
        return (votes.astype(np.float32), tuple(learners), learner_of), found

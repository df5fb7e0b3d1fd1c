"""A support vector machine on a cluster kernel (Weston, Leslie, Ie, Zhou, Elisseeff and Noble, 2005)."""

from typing import Any

import numpy as np
from sklearn.svm import SVC

from sslspark.arrays import chunks
from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.errors import InputError
from sslspark.methods.base import Method
from sslspark.methods.cluster.kernels import ProductKernel
from sslspark.methods.cluster.model import SupportVectors, survey, with_prior
from sslspark.methods.cluster.settings import KernelSettings
from sslspark.params import declared, number, param

# The driver holds the kernel between all the labelled rows.
MOST_LABELS = 10_000


@declared
class ClusterKernelSVC(KernelSettings, Method):
    """An SVM on the labelled rows, with a kernel that has learned the clusters of all the rows.

    Only the labelled rows meet each other; any other row meets the support vectors.

    >>> import numpy as np
    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> ClusterKernelSVC().fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "classes form a few broad clusters, as topics in text do; at most 10,000 labels"
    reports = "n_clusters n_anchors n_steps"

    C: float = param(10.0, "the cost of a labelled row inside the margin", number(0))
    class_shares: Any = class_shares_param()

    def _check(self, corpus: Corpus) -> None:
        super()._check(corpus)
        if corpus.n_labelled > MOST_LABELS:
            raise InputError(
                f"ClusterKernelSVC compares all pairs of labelled rows and takes at most {MOST_LABELS:,} labels, "
                f"not {corpus.n_labelled:,}; method 'anchor-graph' scales"
            )

    def _learn(self, corpus: Corpus) -> Fit:
        projection, points = corpus.projected
        with corpus.log.stage("kernel"):
            sample = survey(points, MOST_LABELS)
            kernel, diagnostics = self._learn_kernel(points, projection.unit, sample.X)
        machine = _fit_machines(kernel, sample[sample.labelled], corpus.n_classes, self.C)
        return Fit(None, with_prior(corpus, machine, sample, self.class_shares), diagnostics)


def _fit_machines(kernel: ProductKernel, labelled: Rows, n_classes: int, cost: float) -> SupportVectors:
    size, features = len(labelled), kernel.clusters.features(labelled.X)
    gram = np.empty((size, size))
    for span in chunks(size, size):
        gram[span] = kernel.between(labelled.X[span], labelled.X, features)
    # A class whose labelled rows are all empty has no machine, and never wins.
    coefficients, intercepts = np.zeros((size, n_classes)), np.full(n_classes, -np.inf)
    for label in np.unique(labelled.y):
        machine = SVC(kernel="precomputed", C=cost).fit(gram, labelled.y == label)
        coefficients[machine.support_, label], intercepts[label] = machine.dual_coef_[0], machine.intercept_[0]
    used = coefficients.any(axis=1)
    return SupportVectors(kernel, labelled.X[used], features[used], coefficients[used], intercepts)

"""Multiview learning."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.diagnostics import Diagnostics
from sslspark.methods.base import Method
from sslspark.methods.learners.classifiers import Linear
from sslspark.methods.learners.fitting import RIDGE, RIDGE_SHARPNESS
from sslspark.methods.pseudo_labelling.agreement import Follower, Regression, co_regularise
from sslspark.methods.pseudo_labelling.consensus import consensus, reweighted
from sslspark.methods.pseudo_labelling.pool import Pool, balanced, sample_pool, sample_size_param
from sslspark.methods.pseudo_labelling.views import resolve_views, views_param
from sslspark.params import declared, integer, number, one_of, param

# The common labels are this power of the learners' joint probabilities, which sets the entropy's weight T.
# Among many classes the best needs a higher power to stand out.
DECISIVENESS = 2


@declared
class MultiviewClassifier(Method):
    """One ridge regression on the classes' indicators for each of V views, fitted together. They minimise

        sum_v (sum_labelled |e_y - f_v(x)|^2 + alpha |w_v|^2) + unlabeled_weight L mean_unlabeled D(x)

    for L labelled rows. A row's scores are the mean of the f_v. Disagreement is one of

        scores:  D = sum_{u < v} |f_u - f_v|^2 / (V - 1), which makes one linear system;
        labels:  D = min_q sum_v (E_{c ~ q} |e_c - f_v|^2 - T H(q)), over distributions q on the K classes,
                 with T = 0.1 / max(1, log10 K).

    Views can agree on scores by having no opinion, but not on labels.

    >>> import numpy as np
    >>> X = np.array([[0.0, 1.0], [1.0, 0.0], [2.0, 2.0], [8.0, 9.0], [9.0, 7.0], [10.0, 8.0]])
    >>> MultiviewClassifier(views={"left": [0], "right": [1]}).fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "the features fall into views that share the class, and little else"
    reports = "views shares n_iter converged"

    views: Any = views_param()
    agreement: str = param(
        "labels", "what the views must agree on: a class for each row, or only their scores", one_of("labels", "scores")
    )
    kernel: str = param("rbf", "each view's learner is linear, or has an RBF kernel", one_of("linear", "rbf"))
    alpha: float = param(RIDGE, "the ridge penalty, for features of a total variance near 1", number(0))
    unlabeled_weight: float = param(
        2.0, "the weight of disagreement, against the labelled rows' errors; 0 is supervised", number(0, closed=True)
    )
    class_shares: Any = class_shares_param()
    n_components: int = param(100, "principal components to reduce a view of over 1,024 sparse columns to", integer(1))
    tol: float = param(5e-3, "agreeing on labels ends when a round moves at most this share of them", number(0, 1))
    max_iter: int = param(100, "the most such rounds", integer(1))
    sample_size: int = sample_size_param()

    def _learn(self, corpus: Corpus) -> Fit:
        with corpus.log.stage("features"):
            rows = sample_pool(corpus, self.sample_size)
            views = resolve_views(self.views, corpus, rows.X)
            kind = "kernel" if self.kernel == "rbf" else "ridge"
            pool = Pool.of(corpus, rows, [(kind, columns) for columns in views.values()], self.n_components)
        regressions = [Regression(view, corpus.n_classes, self.alpha) for view in pool.views]
        classifiers = _classifiers(regression.alone() for regression in regressions)
        found = Diagnostics(views=views, n_iter=1)
        if not (self.unlabeled_weight and len(pool.numbers)):
            return pool.fit(classifiers, None, None, found)
        shares = pool.shares(self.class_shares, consensus(pool.predictions(classifiers)))
        weight = self.unlabeled_weight * int(rows.labelled.sum())
        if self.agreement == "scores":
            classifiers = _classifiers(co_regularise(regressions, weight / (len(views) - 1)))
        else:
            followers = [Follower(each, weight) for each in regressions]
            classifiers, rounds = self._alternate(pool, followers, classifiers, shares)
            found |= rounds
        return pool.fit(classifiers, self.class_shares, shares, found)

    def _alternate(
        self, pool: Pool, followers: list[Follower], classifiers: list[Linear], shares: np.ndarray | None
    ) -> tuple[list[Linear], Diagnostics]:
        """Choose the common labels for the learners, and the learners for the labels, in turn."""
        agreed, power = np.zeros(1), DECISIVENESS * max(1, math.log10(pool.corpus.n_classes))
        for turn in range(self.max_iter):
            prediction = consensus(pool.predictions(classifiers)) ** power
            before, agreed = agreed, balanced(reweighted(prediction, np.ones(prediction.shape[1])), shares)
            classifiers = _classifiers(follower.follow(agreed) for follower in followers)
            if np.abs(agreed - before).sum() / 2 <= self.tol * len(agreed):
                return classifiers, Diagnostics(n_iter=turn + 1, converged=True)
        pool.corpus.log.warn("the labels were still moving at max_iter; raise it, or tol", ConvergenceWarning)
        return classifiers, Diagnostics(n_iter=self.max_iter, converged=False)


def _classifiers(solutions: Iterable[np.ndarray]) -> list[Linear]:
    return [Linear(RIDGE_SHARPNESS * weights) for weights in solutions]

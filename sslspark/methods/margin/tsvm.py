"""The transductive support vector machine (Vapnik, 1995), optimised as by Collobert et al. (2006)."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from sslspark.corpus import Corpus
from sslspark.errors import InputError
from sslspark.methods.fit import FEATURES
from sslspark.methods.margin.base import MarginMethod
from sslspark.params import declared, number, one_of, param
from sslspark.solvers.cccp import cccp
from sslspark.solvers.losses import Loss, bell, hinge, ramp_concave, ramp_convex, symmetric_ramp
from sslspark.solvers.objective import Descent, Objective, Term, affine
from sslspark.solvers.switching import switch_labels

MOST_SWITCHING_ROWS = 100_000


@declared
class TSVM(MarginMethod):
    """A boundary with a wide margin on the labelled rows that also passes through few unlabeled ones.

    A labelled row costs max(0, 1 - y f), and an unlabeled row min(1 + ramp, max(0, 1 - |f|)). The unlabeled
    rows' mean f is held at 2 share - 1. An iteration costs rows times features (or landmarks) times classes.

    >>> import numpy as np
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0], [7.0], [8.0], [9.0], [10.0]])
    >>> TSVM(kernel="linear").fit(X, [0, -1, -1, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    helps = "a gap of few rows lies between the classes; strong on text"
    sharpness, margin = 4.0, 2.0

    ramp: float = param(
        -0.2,
        "s: unlabeled rows with |f| under -s are not pushed to either side; 0 is the hat loss",
        number(-1, 0),
        number(0, 0, closed=True)._replace(text="0"),
    )
    smoothing: float = param(0.5, "the width over which the hinge's corner is rounded", number(1e-3, 1, closed=True))
    optimizer: str = param(
        "cccp",
        "the concave-convex procedure, label switching (local only), or gradient descent on a smooth loss",
        one_of("cccp", "switching", "gradient"),
    )

    def decision_function(self, X: Any) -> np.ndarray:
        """f: a column for each class, or for two classes one value, positive for the second."""
        check_is_fitted(self, "model_")
        X, model = validate_data(self, X, reset=False, **FEATURES), cast(Any, self.model_)
        parts = (model.features.projection.transform(X[span]) for span in model.chunks(X))
        weights = model.classifier.weights / self.sharpness
        values = np.vstack([affine(model.features.expand(x.astype(float)), weights) * has[:, None] for x, has in parts])
        return values[:, 0] if len(self.classes_) == 2 else values

    def _check(self, corpus: Corpus) -> None:
        super()._check(corpus)
        if self.optimizer == "switching":
            if corpus.engine.distributed or corpus.n_rows > MOST_SWITCHING_ROWS:
                raise InputError(
                    f"optimizer='switching' takes at most {MOST_SWITCHING_ROWS:,} rows, on the local engine; "
                    "optimizer='cccp' scales"
                )
            if self.class_shares is None:
                raise InputError("optimizer='switching' keeps each class's count, so class_shares cannot be None")

    def _sample_size(self, corpus: Corpus, affordable: int) -> int:
        return corpus.n_rows if self.optimizer == "switching" else super()._sample_size(corpus, affordable)

    def _n_columns(self, n_classes: int) -> int:
        return 1 if n_classes == 2 else n_classes

    def _losses(self) -> tuple[Loss, Loss]:
        labelled = partial(hinge, smoothing=self.smoothing)
        ramp = partial(symmetric_ramp, smoothing=self.smoothing, ramp=self.ramp)
        unlabeled: dict[str, Loss] = {"cccp": ramp, "switching": labelled, "gradient": bell}
        return labelled, unlabeled[self.optimizer]

    def _balanced(
        self, objective: Objective, unlabeled: Term, supervised: np.ndarray, shares: np.ndarray
    ) -> tuple[Objective, np.ndarray]:
        if self.optimizer == "switching":
            return objective, supervised
        means = (2 * shares - 1)[-supervised.shape[1] :]
        if self.class_shares == "estimated":
            # 2 share - 1 supposes that every row sits on the margin. An estimate also allows for rows beyond it.
            scores = unlabeled.scores(supervised, objective.centre)
            means = means + (scores - np.clip(scores, -1, 1)).mean(axis=0, dtype=np.float64)
        return replace(objective, steps=np.vstack([objective.steps[:-1], 0])), np.vstack([supervised[:-1], means])

    def _minimise(self, objective: Objective, unlabeled: Term, start: np.ndarray, shares: Any) -> Descent:
        if self.optimizer == "gradient" or unlabeled.weight == 0:
            return super()._minimise(objective, unlabeled, start, shares)
        if self.optimizer == "switching":
            return switch_labels(objective, unlabeled, shares, self.smoothing, start, self.tol, self.max_iter)
        convex = objective.plus(unlabeled._replace(loss=partial(ramp_convex, smoothing=self.smoothing)))
        concave = unlabeled._replace(loss=partial(ramp_concave, ramp=self.ramp))
        return cccp(convex, concave, start, self.tol, self.max_iter)

"""Entropy regularisation (Grandvalet and Bengio, 2005)."""

from functools import partial

import numpy as np

from sslspark.methods.margin.base import MarginMethod
from sslspark.methods.margin.machine import MANY_CLASSES, kernel_param
from sslspark.params import declared, number, one_of, param
from sslspark.solvers.losses import Loss, cross_entropy, entropy, share_divergence
from sslspark.solvers.objective import Objective, Term


@declared
class EntropyRegularizedLogistic(MarginMethod):
    """Multinomial logistic regression that prefers to be sure of the unlabeled rows.

    A labelled row costs -log p(y | x), and an unlabeled row the entropy of p(. | x). One class for every row would
    have no entropy at all, so KL(shares || the unlabeled rows' mean probabilities) is charged too.

    >>> import numpy as np
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0], [7.0], [8.0], [9.0], [10.0]])
    >>> EntropyRegularizedLogistic().fit(X, [0, -1, -1, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    helps = "a gap of few rows lies between the classes, and a linear model with probabilities is wanted"
    sharpness, margin = 1.0, 4.0

    kernel: str = kernel_param("linear")
    balance: float | str = param(
        "auto",
        "the cost of straying from the class shares, against entropy; auto is 1, or ln(classes) beyond 20 classes",
        number(0, closed=True),
        one_of("auto"),
    )

    def _losses(self) -> tuple[Loss, Loss]:
        return cross_entropy, entropy

    def _balanced(
        self, objective: Objective, unlabeled: Term, supervised: np.ndarray, shares: np.ndarray
    ) -> tuple[Objective, np.ndarray]:
        # A class that takes in a doubtful row saves up to ln(classes) of entropy, and must be charged as much.
        # Among few classes the saving is small, and errors in the estimated shares matter more.
        usual = float(np.log(len(shares))) if len(shares) > MANY_CLASSES else 1.0
        balance = usual if isinstance(self.balance, str) else self.balance
        loss = partial(share_divergence, shares=shares)
        return objective.plus(unlabeled._replace(loss=loss, weight=balance * unlabeled.weight)), supervised

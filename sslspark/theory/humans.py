"""Models of how unlabeled stimuli change people's categories."""

from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, expit
from sklearn.utils import check_array

from sslspark.arrays import squared_norms
from sslspark.errors import InputError
from sslspark.params import number, require


def decision_boundary(model: Any, low: float, high: float) -> float:
    """The stimulus between `low` and `high` at which a fitted model of one feature and two classes is undecided."""

    def lead(stimulus: float) -> float:
        return float(model.predict_proba([[stimulus]])[0, 1]) - 0.5

    if len(model.classes_) != 2 or lead(low) * lead(high) > 0:
        raise InputError(f"the model must have two classes, and prefer a different one at {low} and at {high}")
    return float(brentq(lead, low, high, xtol=1e-6))


def reaction_time(probabilities: Any, slope: float, base: float) -> np.ndarray:
    """slope H + base for each row of class probabilities, H being their entropy in bits.

    >>> reaction_time([[0.5, 0.5], [0.0, 1.0]], slope=200, base=600).tolist()
    [800.0, 600.0]
    """
    probabilities = check_array(probabilities, dtype=float, input_name="probabilities")
    if probabilities.min() < 0 or not np.allclose(probabilities.sum(axis=1), 1, atol=1e-4):
        raise InputError("each row of probabilities must be non-negative and sum to 1")
    return slope * (entr(probabilities).sum(axis=1) / np.log(2)) + base


class OneClassLearner:
    """A category as a level set of a spherical Gaussian, whose centre self-trains on the stimuli that it is shown.

    The set reaches `reach` times as far as the examples' root-mean-square distance from their mean. An unlabeled
    stimulus counts as `unlabeled_weight` times its membership, against 1 for an example; 0 fixes the category.

    >>> learner = OneClassLearner([[-1.0], [1.0]])
    >>> learner.observe([[1.5]] * 20 + [[50.0]] * 20).centre.round(1).tolist()
    [1.3]
    """

    def __init__(self, examples: Any, reach: float = 2.0, unlabeled_weight: float = 1.0) -> None:
        require(number(0), reach=reach)
        require(number(0, closed=True), unlabeled_weight=unlabeled_weight)
        examples = check_array(examples, dtype=float, input_name="examples")
        self.reach, self.unlabeled_weight = reach, unlabeled_weight
        self.centre, self.variance = examples.mean(axis=0), float(examples.var(axis=0).mean())
        self._seen = float(len(examples))
        if self.variance == 0:
            raise InputError("the examples are all the same, so they give the category no width")

    def membership(self, stimuli: Any) -> np.ndarray:
        """density / (density + the level), which is one half on the set's edge."""
        return self._membership(self._checked(stimuli))

    def observe(self, stimuli: Any) -> Self:
        """Learn from unlabeled stimuli, one after another."""
        for stimulus in self._checked(stimuli):
            weight = self.unlabeled_weight * float(self._membership(stimulus[None])[0])
            self._seen += weight
            self.centre = self.centre + weight / self._seen * (stimulus - self.centre)
        return self

    def _membership(self, stimuli: np.ndarray) -> np.ndarray:
        return expit((len(self.centre) * self.reach**2 - squared_norms(stimuli - self.centre) / self.variance) / 2)

    def _checked(self, stimuli: Any) -> np.ndarray:
        stimuli = check_array(stimuli, dtype=float, input_name="stimuli")
        if stimuli.shape[1] != len(self.centre):
            raise InputError(f"stimuli have {stimuli.shape[1]} features, and the examples had {len(self.centre)}")
        return stimuli

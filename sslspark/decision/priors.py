"""The one policy on the class prior: how common each class is in the corpus."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from sslspark.arrays import normalised, reciprocal
from sslspark.corpus import Corpus
from sslspark.errors import InputError
from sslspark.params import Rule, one_of, param
from sslspark.scores import Scores

MATCHING_ROUNDS = 60
MOST_BOOST = 3
CONCENTRATIONS = np.geomspace(0.3, 300, 30)


def class_shares_param() -> Any:
    return param(
        "estimated",
        "the class prior, or how common each class is: estimated from the corpus and applied softly, "
        "as in the given labels, equal, or your own; None leaves the method's scores as they are",
        one_of("estimated", "labels", "equal", None),
        Rule("a mapping from class to share", _are_shares),
    )


def stated_prior(policy: Any, corpus: Corpus) -> np.ndarray | None:
    """The shares that the policy fixes, in class order; None if it fixes none."""
    if isinstance(policy, Mapping):
        # By their text, because a job file's keys are always strings.
        by_name = {str(label): share for label, share in policy.items()}
        names = [str(label) for label in corpus.supervision.classes]
        if mismatch := set(names) ^ set(by_name):
            raise InputError(f"class_shares must name exactly the labelled classes; see {min(mismatch)!r}")
        shares = np.array([by_name[name] for name in names], dtype=float)
    elif policy == "labels":
        shares = corpus.supervision.counts.astype(float)
    elif policy == "equal":
        shares = np.ones(corpus.n_classes)
    else:
        return None
    return shares / shares.sum()


def plausible_prior(label_counts: np.ndarray) -> np.ndarray:
    """The largest share to credit each class with.

    People label at random or evenly by class. Either way, a class with one label among hundreds is rare or a slip.
    """
    return MOST_BOOST * (label_counts + 1) / max(label_counts.sum(), 1)


def likely_prior(label_counts: np.ndarray) -> np.ndarray:
    """The shares that a random draw of labels suggests: the more even, the less they vary beyond chance.

    It is the posterior mean under a Dirichlet prior of unknown concentration. A class without labels gets none.
    """
    seen = label_counts > 0
    counts, pulls = label_counts[seen], CONCENTRATIONS[:, None]
    evidence = special.betaln(pulls * len(counts), counts.sum()) - special.betaln(pulls, counts).sum(
        axis=1, keepdims=True
    )
    shares = np.zeros(len(seen))
    shares[seen] = special.softmax(evidence.ravel()) @ normalised(counts + pulls)
    return shares


def is_drawn_by_class(label_counts: np.ndarray) -> bool:
    """Whether the classes' counts are more even than a random draw's would be, even from equal classes."""
    excess = np.square(label_counts - label_counts.mean()).sum() / label_counts.mean()
    return bool(len(label_counts) > 2 and special.chdtr(len(label_counts) - 1, excess) < 0.01)


def class_weights(policy: Any, corpus: Corpus, mass: np.ndarray, sample: Scores) -> np.ndarray:
    """Factors for each class's scores, from their total `mass` and a sample of unlabeled rows.

    Dividing by the mass removes the pull of having more labels. The classes are then weighted by
    the share of the sample that they win (estimated), or until they win their stated shares.
    """
    if policy is None:
        return np.ones(corpus.n_classes)
    shares = stated_prior(policy, corpus)
    weights = reciprocal(mass / max(mass.max(), np.finfo(float).tiny))
    sample = sample[sample.has_evidence]
    if len(sample) == 0:
        return np.ones(corpus.n_classes)
    if shares is None:
        won = _mean_probabilities(sample.weighted(weights), corpus.n_classes)
        return weights * np.minimum(won, plausible_prior(corpus.supervision.counts))
    for sharpness in np.geomspace(1, 64, MATCHING_ROUNDS):
        # Ever sharper probabilities approach the counts of winners, which are what the user sees.
        values = sample.weighted(weights / weights.max()).values
        values = (values * reciprocal(values.max(axis=1))[:, None]) ** sharpness
        won = _mean_probabilities(Scores(values, sample.classes), corpus.n_classes)
        weights = weights * np.clip(shares / won, 0.5, 2) ** (1 / sharpness)
    return weights


def _mean_probabilities(scores: Scores, n_classes: int) -> np.ndarray:
    totals = scores.normalised().class_totals(n_classes) + 0.5  # so that no class vanishes
    return totals / totals.sum()


def _are_shares(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(share, Real) and 0 < float(share) < np.inf for share in value.values()
    )

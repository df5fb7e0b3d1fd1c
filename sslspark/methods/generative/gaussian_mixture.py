"""A mixture of Gaussians, with one or more for each class."""

from dataclasses import replace
from typing import Any

import numpy as np

from sslspark.arrays import groups
from sslspark.corpus import Corpus, Rows
from sslspark.errors import InputError
from sslspark.graph.search import nearest
from sslspark.methods.generative.base import GenerativeMethod, MixtureMethod
from sslspark.methods.generative.em import Weights
from sslspark.methods.generative.gaussians import GaussianFamily, centred, moments
from sslspark.methods.generative.mixture import Mixture, memberships
from sslspark.methods.generative.readers import Points
from sslspark.params import Rule, declared, integer, number, one_of, param
from sslspark.solvers.kmeans import Clusterings

WARM_ROUNDS = 6
# The share of a pooled covariance that is the same in every direction.
ROUNDNESS = 0.1
# The values in all the components' covariances: up to which they are full by default, and at most.
AFFORDABLE_VALUES, MOST_VALUES = 1 << 20, 1 << 24


@declared
class GaussianSettings(GenerativeMethod):
    """The parameters and the start of any model with Gaussian components."""

    covariance_type: str = param(
        "auto",
        "each component's own matrix (full), one for all (tied), or its own diagonal or single variance; "
        "auto is full while all the matrices hold up to a million values, and tied beyond",
        one_of("auto", "full", "tied", "diag", "spherical"),
    )
    shrinkage: float = param(
        0.4,
        "the share of a component's covariance that comes from the classes' pooled one; 0 is maximum likelihood",
        number(0, 1),
        Rule("0", lambda value: value == 0),
    )
    n_components: int | str | None = param(
        "auto",
        "principal components to model: auto keeps 80% of the variance, in 32 to 128; None keeps the features",
        integer(1),
        one_of("auto", None),
    )

    def _gaussian_start(
        self, corpus: Corpus, rows: Rows, weights: Weights, count: int
    ) -> tuple[GaussianFamily, np.ndarray]:
        """The family, and responsibilities after some rounds with one covariance. `rows.y` names components.

        A few labels cannot shape a covariance for each, but they can place the means. In these
        rounds the labelled rows hold at least half the weight, so that no mean strays.
        """
        n_rows, d = rows.X.shape
        kind = self._kind(count * d * d)
        anchored = weights._replace(
            unlabeled=min(weights.unlabeled, corpus.n_labelled / max(n_rows - rows.labelled.sum(), 1))
        ).of(rows.y)
        variance, size = float(rows.X.var(axis=0).mean()) or 1.0, self._weighing(corpus, gaussian=True).total / count
        responsibilities = memberships(_nearest_mean(rows, count), count)
        seeded = responsibilities.any(axis=1)
        for _ in range(WARM_ROUNDS):
            statistics = moments(rows.X, responsibilities * anchored, "tied")
            sizes, _, (scatter,) = centred(statistics, "tied")
            sphere = max(np.trace(scatter), 0) / d * np.eye(d)
            pooled = ((1 - ROUNDNESS) * scatter + ROUNDNESS * sphere) / sizes.sum()
            tied = GaussianFamily.toward("tied", sphere / sizes.sum(), ROUNDNESS, sizes.mean(), variance)
            log_shares = np.where(seeded, np.log(sizes + sizes.mean()), -np.inf)[:, None]
            responsibilities = Mixture(tied.estimate(statistics), log_shares, 0.0).responsibilities(rows.X, rows.y)[0]
        return GaussianFamily.toward(kind, pooled, self.shrinkage, size, variance), responsibilities

    def _kind(self, n_values: int) -> str:
        if self.covariance_type == "full" and n_values > MOST_VALUES:
            raise InputError(
                f"full covariances would hold {n_values:,} values, over {MOST_VALUES:,}; covariance_type='tied' scales"
            )
        if self.covariance_type == "auto":
            return "full" if n_values <= AFFORDABLE_VALUES else "tied"
        return self.covariance_type


@declared
class GaussianMixtureEM(GaussianSettings, MixtureMethod):
    """Fits Gaussians to the labelled and unlabeled rows together, by expectation-maximisation.

    >>> import numpy as np
    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> GaussianMixtureEM().fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "each class is one blob, or a few, even if they overlap"
    gaussian = True

    components_per_class: int = param(1, "Gaussians in each class", integer(1))

    def _reader(self, corpus: Corpus, sample: Rows) -> tuple[Points, None]:
        return Points.fit(sample, self.n_components, corpus.seed), None

    def _start(self, corpus: Corpus, rows: Rows, weights: Weights, surveyed: Any) -> tuple[GaussianFamily, np.ndarray]:
        count, seed = self.components_per_class, corpus.seed
        if count == 1:
            return self._gaussian_start(corpus, rows, weights, corpus.n_classes)
        # The labelled rows show where a class's parts lie, even if other classes come between them.
        total, seeds = corpus.n_classes * count, rows.y.copy()
        seeds[rows.labelled] = _split(rows.X[rows.labelled], rows.y[rows.labelled], count, seed)
        family, responsibilities = self._gaussian_start(corpus, replace(rows, y=seeds), weights, total)
        components = responsibilities.argmax(axis=0)
        lacking = np.isin(components // count, np.setdiff1d(np.arange(total), seeds) // count)
        components[lacking] = _split(rows.X[lacking], components[lacking] // count, count, seed)
        return family, memberships(components, total)


def _split(X: np.ndarray, classes: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's component, by k-means within its class."""
    components = classes * count
    for _, members in groups(classes):
        components[members] += Clusterings.fit(X[members], count, seed).assign(X[members])[:, 0]
    return components


def _nearest_mean(rows: Rows, count: int) -> np.ndarray:
    """Each row's label, or else the one whose rows have the nearest mean."""
    labelled = rows[rows.labelled]
    members = memberships(labelled.y, count)
    present = np.flatnonzero(members.any(axis=1))
    means = (members @ labelled.X)[present] / members.sum(axis=1, keepdims=True)[present]
    return np.where(rows.labelled, rows.y, present[nearest(rows.X, means.astype(np.float32), 1)[1][:, 0]])

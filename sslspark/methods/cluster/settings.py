"""The parameters of this family, and the anchors and the kernel that they describe."""

from dataclasses import replace

import numpy as np

from sslspark.arrays import Matrix, squared_norms
from sslspark.corpus import Corpus
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.methods.cluster.anchors import Anchors
from sslspark.methods.cluster.kernels import ProductKernel, Spectral
from sslspark.methods.declarations import ProjectionSettings
from sslspark.params import declared, integer, number, one_of, param
from sslspark.solvers.kmeans import Clusterings, bagged_kmeans

# The driver holds dense matrices of anchors times anchors.
MOST_ANCHORS = 8_000
MOST_AUTOMATIC_CLUSTERS = 200
# Of all the runs together.
MOST_CENTRES = 100_000


@declared
class AnchorSettings(ProjectionSettings):
    n_anchors: int | str = param(
        "auto",
        "anchors of the graph; auto is a fifth of the rows, from 100 to 2,000",
        integer(1, MOST_ANCHORS),
        one_of("auto"),
    )
    n_neighbors: int = param(5, "anchors that each row is joined to", integer(1))

    def _anchors(self, points: Corpus) -> Anchors:
        return Anchors.fit(points, self.n_anchors, self.n_neighbors)


@declared
class KernelSettings(AnchorSettings):
    kernel: str = param(
        "bagged",
        "the cluster kernel: how often k-means runs put two rows together, or from the anchors' graph",
        one_of("bagged", "random-walk", "spectral"),
    )
    base_kernel: str | None = param(
        "rbf", "what the cluster kernel multiplies; None leaves it alone", one_of("rbf", "linear", None)
    )
    cluster_weight: float = param(
        0.5,
        "the base kernel is multiplied by 1 - w + w cluster: 1 is the plain product, and 0 ignores the clusters",
        number(0, 1, closed=True),
    )
    gamma: float | None = param(
        None,
        "the base kernel is exp(-gamma d^2), or gamma x.x'; None takes 1 / the total variance",
        number(0),
        one_of(None),
    )
    n_clusters: int | str = param(
        "auto",
        "clusters in each k-means run, or eigenvectors of the graph; auto is twice the classes, up to 200",
        integer(1),
        one_of("auto"),
    )
    n_runs: int = param(20, "k-means runs of the bagged kernel", integer(1))
    n_steps: int | str = param(
        "auto", "steps of the random walk; auto blurs what is finer than n_clusters", integer(1), one_of("auto")
    )

    def _learn_kernel(self, points: Corpus, unit: float, sample: Matrix) -> tuple[ProductKernel, Diagnostics]:
        """From the corpus's points, and a sample of them for the bandwidth."""
        gamma = self.gamma * unit**2 if self.gamma else 1 / (_total_variance(sample, points.seed) or 1)
        usual = min(2 * points.n_classes, MOST_AUTOMATIC_CLUSTERS)
        count = usual if isinstance(self.n_clusters, str) else self.n_clusters
        clusters: Clusterings | Spectral
        if self.kernel == "bagged":
            if count * self.n_runs > MOST_CENTRES:
                raise InputError(f"n_clusters times n_runs is at most {MOST_CENTRES:,}, not {count * self.n_runs:,}")
            clusters, found = bagged_kmeans(points.dataset, count, self.n_runs), Diagnostics()
        else:
            steps = self.n_steps if self.kernel == "random-walk" else None
            clusters, found = Spectral.fit(points, self._anchors(points), count, steps)
        return ProductKernel(clusters, self.cluster_weight, self.base_kernel, gamma), replace(found, n_clusters=count)


def _total_variance(X: Matrix, seed: int) -> float:
    """Half the mean squared distance of random pairs, with the largest capped so that no outlier sets it."""
    order = np.random.default_rng(seed).permutation(X.shape[0])
    distances = squared_norms(X[order] - X[np.roll(order, 1)]).astype(np.float64)
    return float(np.minimum(distances, np.quantile(distances, 0.98)).mean() / 2)

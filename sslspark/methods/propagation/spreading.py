"""Label spreading (Zhou, Bousquet, Lal, Weston and Schölkopf, 2004)."""

import math
from dataclasses import replace

import numpy as np

from sslspark.arrays import Matrix, positive_part, scale_rows
from sslspark.corpus import Corpus
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.systems.conjugate_gradient import System
from sslspark.methods.propagation.base import Propagation, Propagator, Solve
from sslspark.methods.propagation.seeds import Readout, Seeds
from sslspark.params import declared, number, one_of, param
from sslspark.scores import Scores


@declared
class LabelSpreading(Propagation):
    """Scores that are smooth on the graph and near the given labels Y: ((1 - alpha) I + alpha L) F = Y.

    With the normalised Laplacian L = I - S, S = D^-1/2 W D^-1/2, this is (I - alpha S) F = Y; the plain
    one is L = D - W. An iteration costs edges times classes.

    >>> import numpy as np
    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> LabelSpreading(n_neighbors=2).fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "similar rows share a label; copes with some wrong labels"
    reports = f"{Propagation.reports} alpha"
    fades_with_distance = True

    alpha: float | str = param(
        "auto",
        "how far labels travel; auto is 1 - 0.1 sqrt(share of rows labelled), so scarce labels travel further",
        number(0, 1),
        one_of("auto"),
    )
    laplacian: str = param("normalized", "the graph Laplacian", one_of("normalized", "plain"))

    def _alpha(self, corpus: Corpus) -> float:
        return 1 - 0.1 * math.sqrt(corpus.n_labelled / corpus.n_rows) if self.alpha == "auto" else float(self.alpha)

    def _propagate(self, corpus: Corpus, readout: Readout | None = None) -> tuple[Blocks[Scores], Diagnostics]:
        scores, diagnostics = super()._propagate(corpus, readout)
        return scores, replace(diagnostics, alpha=self._alpha(corpus))

    def _propagator(self, corpus: Corpus, graph: Graph, seeds: Blocks[Seeds], solve: Solve) -> Propagator:
        alpha = self._alpha(corpus)
        normalized = self.laplacian == "normalized"

        def propagate(classes: slice) -> Blocks[Matrix]:
            system = graph.blocks.map(_system, seeds, classes=classes, alpha=alpha, normalized=normalized)
            return graph.blocks.map(_scores, solve(system), normalized=normalized)

        return propagate


def _scale(block: GraphBlock, normalized: bool) -> np.ndarray:
    """F = scale * Z turns either form into a system in Z with W itself."""
    return np.sqrt(np.where(block.degrees > 0, block.degrees, 1)) if normalized else np.ones(len(block))


def _system(block: GraphBlock, seeds: Seeds, classes: slice, alpha: float, normalized: bool) -> System:
    scale = _scale(block, normalized)
    diagonal = block.degrees + scale**2 * (1 - alpha) / alpha
    return System(diagonal, scale_rows(seeds.indicators(classes), scale / alpha))


def _scores(block: GraphBlock, solution: Matrix, normalized: bool) -> Matrix:
    return scale_rows(positive_part(solution), _scale(block, normalized))

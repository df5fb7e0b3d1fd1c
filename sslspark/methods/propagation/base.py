"""What the propagation methods share: one linear system on the graph, with a column for each class."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sslspark.arrays import Matrix, spans
from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.decision.transduction import transduced, unpermute
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Blocks, LocalEngine
from sslspark.errors import InputError
from sslspark.graph.blocks import Graph
from sslspark.graph.build import GraphSettings
from sslspark.graph.locality import regrouped
from sslspark.graph.systems.conjugate_gradient import Convergence, Stopping, System, conjugate_gradient
from sslspark.graph.systems.truncated import truncated_jacobi
from sslspark.log import RunLog
from sslspark.methods.propagation.regression import as_columns
from sslspark.methods.propagation.seeds import Readout, Seeds
from sslspark.methods.targets.base import Multitask
from sslspark.methods.targets.fitting import Regression
from sslspark.methods.targets.sample import TargetSample
from sslspark.params import declared, integer, number, one_of, param
from sslspark.scores import CLASSES_KEPT, Scores

# Classes are solved in chunks of about this many values, on one machine or in one task, and at least this many classes.
VALUES_A_SOLVE, VALUES_A_TASK = 1 << 23, 1 << 22
FEWEST_CLASSES_AT_ONCE = 16
# Beyond both of these, carrying this many columns in each row is several times faster than solving for all.
MANY_COLUMNS, MANY_VALUES, KEPT_COLUMNS = 256, 1 << 25, 8

Solve = Callable[[Blocks[System]], Blocks[Matrix]]
# Gives one column of non-negative scores for each class in a slice of the classes.
Propagator = Callable[[slice], Blocks[Matrix]]


def tol_param(default: float) -> Any:
    return param(default, "the relative residual at which the solver stops", number(0, 1))


@declared
class Propagation(GraphSettings, Multitask):
    reports = "n_edges recall converged n_iter residuals truncated solved_on"
    takes_graph = True
    fades_with_distance: ClassVar[bool] = False  # so that a row's small scores may be dropped

    class_shares: Any = class_shares_param()
    tol: float = tol_param(3e-4)
    max_iter: int = param(3000, "the most iterations of the solver", integer(1))
    solve: str = param(
        "auto",
        "on Spark, where the system is solved: auto is on the driver if the graph fits its memory budget",
        one_of("auto", "driver", "distributed"),
    )

    truncate: bool | str = param(
        "auto",
        "carry only each row's best few classes; auto does so for hundreds of classes on a large corpus",
        one_of("auto", True, False),
    )

    def _propagator(self, corpus: Corpus, graph: Graph, seeds: Blocks[Seeds], solve: Solve) -> Propagator:
        raise NotImplementedError

    def _geometry(self, corpus: Corpus) -> GraphSettings:
        return self

    def _learn(self, corpus: Corpus) -> Fit:
        scores, diagnostics = self._propagate(corpus)
        return self._transduced(corpus, scores, self.class_shares)._replace(diagnostics=diagnostics)

    def _regressions(self, corpus: Corpus, sample: TargetSample) -> Iterator[Regression]:
        columns, regressor = as_columns(corpus, sample)
        rows, trainings = sample.rows, sample.trainings
        for training in trainings:
            hidden = np.setdiff1d(np.flatnonzero(rows.labelled), training)
            with corpus.engine.scope() as results:
                own = replace(columns.without(rows.numbers[hidden], rows.y[hidden]), log=corpus.log)
                scores, diagnostics = self._propagate(own)
                scores, landmarks = scores.map(regressor.averaged), None
                if training is trainings[-1]:
                    scores, landmarks = transduced(own, scores, None, self._adopts(corpus))
                results.append(scores)
            yield Regression(replace(regressor, landmarks=landmarks), scores, diagnostics)
            if training is not trainings[-1]:
                corpus.engine.release(scores.stores)

    def _adopts(self, corpus: Corpus) -> bool:
        return not corpus.has_own_graph and self.kernel == "knn"

    def _transduced(self, corpus: Corpus, scores: Blocks[Scores], prior: Any) -> Fit:
        return Fit(*transduced(corpus, scores, prior, self._adopts(corpus)))

    def _propagate(self, corpus: Corpus, readout: Readout | None = None) -> tuple[Blocks[Scores], Diagnostics]:
        """The method's own scores on the corpus's graph, aligned with its blocks."""
        graph, readout = cast(Graph, corpus.graph), readout or Readout()
        runs: list[Convergence] = []
        each = readout.columns_per_class
        n_columns = corpus.n_classes * each
        truncated = self._truncates(corpus.n_rows, n_columns)
        stop = Stopping(corpus.n_rows, self.tol, self.max_iter, corpus.log.progress)
        with ExitStack() as stack:
            results = stack.enter_context(corpus.engine.scope())
            if self._solves_on_driver(corpus, graph):
                graph = graph.moved_to(stack.enter_context(LocalEngine()))
            if corpus.has_own_graph and not graph.engine.distributed:
                graph = regrouped(graph, corpus.n_rows)

            def solve(system: Blocks[System]) -> Blocks[Matrix]:
                if truncated:
                    kept = KEPT_COLUMNS * min(each, 2) if corpus.supervision.targets is None else CLASSES_KEPT
                    solution, convergence = truncated_jacobi(graph, system, kept, stop)
                else:
                    solution, convergence = conjugate_gradient(graph, system, min(width, n_columns), stop)
                runs.append(convergence)
                return solution

            width = n_columns if truncated else _columns_at_once(graph, corpus.n_rows)
            propagator = self._propagator(corpus, graph, Seeds.on(graph, *readout.sources(corpus), truncated), solve)
            best = None
            for classes in spans(corpus.n_classes, width // each):
                with graph.engine.scope() as kept:
                    columns = propagator(slice(classes.start * each, classes.stop * each))
                    scores = readout.scores(graph, columns, classes)
                    kept.append((scores if best is None else best.map(Scores.beside, scores)).keep())
                if best is not None:
                    best.release()
                best = kept[0]
            assert best is not None
            results.append(unpermute(corpus, graph.blocks.map(lambda block, own: (block.numbers, own), best)))
        return results[0], _report(corpus.log, runs) | Diagnostics(truncated=truncated, solved_on=graph.engine.name)

    def _truncates(self, n_rows: int, n_columns: int) -> bool:
        if self.truncate is True and not self.fades_with_distance:
            raise InputError(f"{type(self).__name__} cannot truncate, because each label acts on every row")
        if self.truncate == "auto":
            return self.fades_with_distance and n_columns > MANY_COLUMNS and n_rows * n_columns > MANY_VALUES
        return bool(self.truncate)

    def _solves_on_driver(self, corpus: Corpus, graph: Graph) -> bool:
        if not corpus.engine.distributed or self.solve == "distributed":
            return False
        score_bytes = 8 * corpus.n_rows * min(corpus.n_classes, CLASSES_KEPT)
        return self.solve == "driver" or graph.nbytes + score_bytes <= corpus.engine.driver_budget


def _columns_at_once(graph: Graph, n_rows: int) -> int:
    values = VALUES_A_TASK * graph.blocks.count if graph.engine.distributed else VALUES_A_SOLVE
    return max(FEWEST_CLASSES_AT_ONCE, values // n_rows)


def _report(log: RunLog, runs: list[Convergence]) -> Diagnostics:
    worst = max(runs, key=lambda run: (not run.converged, run.iterations))
    if not worst.converged:
        log.warn(
            f"the solver stopped after {worst.iterations} iterations without converging, so some labels "
            "may be wrong or missing; raise max_iter or tol",
            ConvergenceWarning,
        )
    return Diagnostics(converged=worst.converged, n_iter=worst.iterations, residuals=worst.residuals)

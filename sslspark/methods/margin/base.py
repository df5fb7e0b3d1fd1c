"""The stages that the margin methods share: features, a supervised start, annealing on a sample, refinement."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.novelty import squared_radius_of
from sslspark.decision.priors import class_shares_param, class_weights, stated_prior
from sslspark.diagnostics import Diagnostics
from sslspark.features.maps import FeatureMap, draw_landmarks
from sslspark.features.projection import Projection
from sslspark.methods.base import Method
from sslspark.methods.declarations import require_labelled
from sslspark.methods.learners.classifiers import Learned, Linear
from sslspark.methods.margin.machine import (
    MANY_CLASSES,
    automatic_components,
    check_weights,
    is_linear,
    kernel_param,
    n_landmarks_param,
    report,
)
from sslspark.methods.margin.problem import FEWEST_SAMPLE_ROWS, Problem, survey
from sslspark.params import declared, integer, number, one_of, param
from sslspark.scores import Scores
from sslspark.solvers.losses import Loss, log_softmax, per_class
from sslspark.solvers.objective import Descent, Objective, Term, uncentred
from sslspark.solvers.refinement import refine

# Each annealing stage weighs the unlabeled rows this many times more than the one before.
WARMING = 3.0
# The supervised problem is convex and small, so it is solved this much more closely than the rest.
SUPERVISED_PRECISION = 1e-3
ITERATIONS_IN_A_ROUND, CAUTIOUS_ROUNDS = 10, 2
SCORES_IN_A_STEP = 1 << 20
# When shares are estimated, a row that leads by a whole margin counts as this sure of its class.
MARGIN_LOG_ODDS = 8.0


@declared
class MarginMethod(Method):
    """Minimises |w|^2 / 2 + C (sum of the labelled rows' losses + unlabeled_weight L mean of the others' losses)."""

    reports = "converged n_iter objectives n_passes shares"
    sharpness: ClassVar[float]  # probabilities are softmax(sharpness * scores)
    margin: ClassVar[float]  # about the lead in score at which the loss stops pulling on a labelled row

    kernel: str = kernel_param("auto")
    C: float = param(30.0, "the weight of each labelled row's loss against the margin", number(0))
    unlabeled_weight: float = param(
        1.0, "the weight of all the unlabeled rows, against all the labelled; 0 is supervised", number(0, closed=True)
    )
    class_shares: Any = class_shares_param()
    gamma: float | None = param(
        None, "the kernel is exp(-gamma d^2); None is 1 / the mean d^2 between rows", number(0), one_of(None)
    )
    n_landmarks: int = n_landmarks_param()
    n_components: int | str | None = param(
        "auto",
        "principal components to reduce the features to first; auto does so only for a linear function of "
        "many sparse columns with over 20 classes",
        integer(1),
        one_of("auto", None),
    )
    n_stages: int = param(3, "annealing stages, each tripling the unlabeled rows' weight up to its own", integer(1))
    tol: float = param(1e-3, "a stage ends when a round lowers the objective by less than this share", number(0, 1))
    max_iter: int = param(100, "the most rounds in a stage, and passes over a corpus that was sampled", integer(1))

    def _losses(self) -> tuple[Loss, Loss]:
        """For the labelled rows, and for the others."""
        raise NotImplementedError

    def _n_columns(self, n_classes: int) -> int:
        return n_classes

    def _balanced(
        self, objective: Objective, unlabeled: Term, supervised: np.ndarray, shares: np.ndarray
    ) -> tuple[Objective, np.ndarray]:
        """The objective with what holds the classes to their shares, and the weights to start from."""
        raise NotImplementedError

    def _minimise(self, objective: Objective, unlabeled: Term, start: np.ndarray, shares: Any) -> Descent:
        """One stage: objective + unlabeled."""
        rounds = ITERATIONS_IN_A_ROUND
        return objective.plus(unlabeled).descend(start, self.tol / rounds, self.max_iter * rounds)

    def _sample_size(self, corpus: Corpus, affordable: int) -> int:
        """Of unlabeled rows. Every step scores them all, and refinement makes up for a small sample."""
        return min(affordable, max(SCORES_IN_A_STEP // corpus.n_classes, FEWEST_SAMPLE_ROWS))

    def _learn(self, corpus: Corpus) -> Fit:
        with corpus.log.stage("features"):
            problem, squared_radius = self._pose(corpus)
        descent, diagnostics = self._solve(problem, stated_prior(self.class_shares, corpus))
        weights = problem.features.fold(uncentred(descent.weights, problem.centre))
        model = Learned(problem.features, Linear(self.sharpness * weights), squared_radius)
        return Fit(None, model, report(corpus.log, descent) | diagnostics)

    def _pose(self, corpus: Corpus) -> tuple[Problem, float]:
        size, columns = survey(corpus)
        linear = is_linear(self.kernel, self.gamma, columns)
        count = self.n_components
        if isinstance(count, str):
            count = automatic_components(columns, corpus.n_classes) if linear else None
        if linear and not count:
            check_weights(corpus.n_features if columns is None else len(columns), self._n_columns(corpus.n_classes))
        least = 0 if linear else self.n_landmarks
        n_unlabeled = max(self._sample_size(corpus, size), least)
        sample = corpus.sample(n_unlabeled, max(size, n_unlabeled))
        projection = _projection(corpus, sample, columns is not None, count)
        points = projection.place(sample)
        require_labelled(points.labelled.sum())
        if linear:
            features = FeatureMap.linear(projection, None if count else columns, points.X)
        else:
            # A supervised solution lies in the span of the labelled rows; any other needs the rest too.
            candidates = points if self.unlabeled_weight else points[points.labelled]
            landmarks = draw_landmarks(candidates, candidates.labelled, self.n_landmarks, corpus.seed)
            features = FeatureMap.rbf(projection, points.X, landmarks, self.gamma)
        problem = Problem.of(corpus, features, points, whole=len(sample) == corpus.n_rows)
        return problem, squared_radius_of(points.X) or 1.0

    def _solve(self, problem: Problem, shares: np.ndarray | None) -> tuple[Descent, Diagnostics]:
        log, (labelled_loss, unlabeled_loss) = problem.corpus.log, self._losses()
        labelled, total = problem.labelled_term(labelled_loss, self.C), self.C * problem.n_labelled
        objective = Objective((labelled,), problem.centre, problem.steps(total / 2))
        start = np.zeros((len(objective.steps), self._n_columns(problem.corpus.n_classes)))
        descent = objective.descend(start, self.tol * SUPERVISED_PRECISION, self.max_iter * ITERATIONS_IN_A_ROUND)
        unlabeled = problem.unlabeled_term(unlabeled_loss, 0.0)
        if self.unlabeled_weight and len(problem.unlabeled):
            supervised = start = descent.weights
            if self.class_shares == "estimated":
                shares = self._estimated_shares(problem.corpus, unlabeled.scores(supervised, problem.centre))
            for stage, weight in enumerate(self.unlabeled_weight * WARMING ** np.arange(1.0 - self.n_stages, 1)):
                log.progress(f"annealing stage {stage + 1} of {self.n_stages}")
                unlabeled = problem.unlabeled_term(unlabeled_loss, total * float(weight))
                objective = Objective((labelled,), problem.centre, problem.steps(total * (1 + weight) / 2))
                if shares is not None:
                    objective, start = self._balanced(objective, unlabeled, supervised, shares)
                descent = self._minimise(objective, unlabeled, descent.weights if stage else start, shares)
        found, n_passes = Diagnostics(shares=shares if unlabeled.weight else None), 0
        if not problem.is_sampled or (unlabeled.weight == 0 and len(labelled.y) == problem.n_labelled):
            return descent, found

        def excess(weights: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal n_passes
            log.progress(f"pass {(n_passes := n_passes + 1)} over the corpus")
            value, gradient = problem.over_corpus(labelled, unlabeled, weights)
            own_value, own_gradient = objective.data_part((labelled, unlabeled), weights)
            return value - own_value, gradient - own_gradient

        def solve_corrected(slope: np.ndarray, start: np.ndarray, damping: float) -> Descent:
            # Cautious moves are many, and the next pass changes the problem anyway.
            solver = replace(self, max_iter=CAUTIOUS_ROUNDS) if cautious else self
            return solver._minimise(objective.plus_linear(slope).damped(start, damping), unlabeled, start, shares)

        # With few sampled rows a class, a free first move would leave the minimum that annealing found for a worse one.
        cautious, sample = problem.corpus.n_classes > MANY_CLASSES, objective.plus(unlabeled)
        descent = refine(sample, excess, solve_corrected, descent.weights, self.tol, self.max_iter, cautious)
        return descent, replace(found, n_passes=n_passes)

    def _estimated_shares(self, corpus: Corpus, scores: np.ndarray) -> np.ndarray:
        """What each class wins under the supervised model, once the pull of having more labels is divided out."""
        probabilities = Scores.of(np.exp(log_softmax(MARGIN_LOG_ODDS / self.margin * per_class(scores))))
        mass = probabilities.class_totals(corpus.n_classes) + 0.5  # so that no class vanishes
        shares = class_weights("estimated", corpus, mass, probabilities) * mass
        return shares / shares.sum()


def _projection(corpus: Corpus, sample: Rows, wide: bool, n_components: int | None) -> Projection:
    if wide and n_components and corpus.n_classes > MANY_CLASSES:
        # Many classes shrink the sample, yet need more rows to show their axes.
        return Projection.fit(corpus.dataset, "auto", n_components)
    return Projection.from_rows(sample.X, "auto", n_components, corpus.seed)

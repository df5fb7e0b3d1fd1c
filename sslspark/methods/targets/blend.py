"""The default method's members for tags or a number. All are fitted to a sample, and score any row by its features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.corpus import Corpus
from sslspark.decision.regression import Raw
from sslspark.diagnostics import Diagnostics
from sslspark.features.projection import is_wide
from sslspark.methods.auto.columns import Table, table_likeness
from sslspark.methods.auto.inputs import MemberInputs, Reader
from sslspark.methods.declarations import require_labelled
from sslspark.methods.learners.trees import fit_averaging, fit_boosted_number
from sslspark.methods.targets.diffusion import FEWEST_ROWS, Diffusion
from sslspark.methods.targets.fitting import Regression
from sslspark.methods.targets.kernels import TUNING_ROWS, Tuning, best_penalty, fit_kernel, fit_ridge, tuned
from sslspark.methods.targets.outliers import Warp
from sslspark.methods.targets.sample import TargetSample
from sslspark.supervision.tasks import NUMBER

N_TREES = 64
# A matrix of unknown origin gets trees if it is at least this likely a table.
TABLE_LIKENESS = 0.1
# Lets a linear member follow a category that the features have no column for.
CATEGORY_SCALE = 0.3
# The slowest to apply come first.
COSTLY = ("manifold kernel", "forest", "boosting", "kernel", "column kernel")
LOGARITHM = " of the logarithm"


class Predictor(Protocol):
    def predicted(self, X: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class TargetMember:
    name: str
    reads: str  # an attribute of `Readings`
    predictor: Predictor
    warp: Warp | None


@dataclass(frozen=True)
class Readings:
    """Some rows, in each form that a member may read."""

    inputs: MemberInputs
    diffusion: Diffusion | None

    def of(self, reads: str) -> Matrix:
        return getattr(self if reads in ("linear", "manifold") else self.inputs, reads)

    @cached_property
    def linear(self) -> Matrix:
        features, categories = self.inputs.features, self.inputs.categories
        return (
            features if categories is None else sp.hstack([sp.csr_matrix(features), CATEGORY_SCALE * categories], "csr")
        )

    @cached_property
    def manifold(self) -> np.ndarray:
        assert self.diffusion
        return np.hstack([self.inputs.points, self.diffusion.of(self.inputs.points)], dtype=np.float32)


@dataclass(frozen=True)
class TargetBlend:
    reader: Reader
    diffusion: Diffusion | None
    members: tuple[TargetMember, ...]

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def only(self, kept: np.ndarray) -> "TargetBlend":
        members = tuple(self.members[index] for index in kept)
        read = {member.reads for member in members}
        reader = self.reader if "columns" in read else replace(self.reader, columns=None)
        return TargetBlend(reader, self.diffusion if "manifold" in read else None, members)

    def raw(self, inputs: Any, *aligned: Any) -> Raw:
        readings = Readings(self.reader.inputs(inputs), self.diffusion)
        values = ((one.predictor.predicted(readings.of(one.reads)), one.warp) for one in self.members)
        stacked = np.stack([warp.back(own) if warp else own.astype(np.float32, copy=False) for own, warp in values])
        return Raw(stacked, readings.inputs.placed | bool(self.reader.representation.layout.n_columns))


class Recipe(NamedTuple):
    name: str
    reads: str
    fit: Callable[[Matrix, np.ndarray, Any], Any]  # to rows, their targets and the settings
    tune: Callable[[Matrix, np.ndarray], Any] = lambda *_: None
    warp: Warp | None = None


def blend_regressions(corpus: Corpus, sample: TargetSample, is_large: bool) -> Iterator[Regression]:
    rows, is_number = sample.rows, sample.targets.task == NUMBER
    reader = Reader.fit(corpus if is_large else replace(corpus, connector=None), rows.inputs)
    inputs, columns, table = reader.inputs(rows.inputs), reader.representation.columns(rows.X), None
    informed = inputs.placed | bool(corpus.layout.n_columns)
    if columns is not None and (corpus.layout.n_columns or not is_wide(columns)):
        is_likely = corpus.layout.n_columns or table_likeness(columns.shape[1]) > TABLE_LIKENESS
        table = Table(columns, rows.labelled) if is_likely else None
    has_points = not sp.issparse(inputs.points)
    has_manifold = has_points and inputs.placed.sum() >= FEWEST_ROWS
    diffusion = Diffusion.fit(inputs.points[inputs.placed], corpus.seed) if has_manifold else None
    # The manifold kernel holds the plain one, which is there to be a quicker or a second opinion.
    has_plain = has_points and (is_large or not (diffusion and is_number))
    recipes = _recipes(inputs, has_plain, diffusion, bool(table), is_number, corpus.seed)
    if is_number:
        y = sample.truth(sample.teaching)
        recipes, warp = [one._replace(warp=Warp.plain(y)) for one in recipes], Warp.compressing(y[:, 0])
        recipes += [one._replace(name=one.name + LOGARITHM, warp=warp) for one in recipes if warp]
        # Trees take longest to fit, and differ least between the two scales.
        recipes = [one for one in recipes if not (warp and one.name in ("forest", "boosting" + LOGARITHM))]
    names = [recipe.name.removesuffix(LOGARITHM) for recipe in recipes]
    costly = tuple(index for name in COSTLY * is_large for index, own in enumerate(names) if own == name)
    strata, settings = sample.targets.strata(corpus.supervision.counts), dict[str, Any]()
    require_labelled(informed[sample.teaching].sum())

    def fitted(training: np.ndarray) -> Regression:
        training = training[informed[training]] if informed[training].any() else training
        own, readings = reader, Readings(inputs.at(training), diffusion)
        if table:
            chosen, mapped = table.chosen(training, strata[rows.y[training]])
            own, readings = (
                replace(reader, columns=chosen),
                Readings(readings.inputs._replace(columns=mapped[training]), diffusion),
            )
        members, truth = [], sample.truth(training)
        for name, reads, fit, tune, warp in recipes:
            X, targets = readings.of(reads), warp.of(truth) if warp else truth
            # A scale for each column would fit the held-out labels too, unless those are many.
            key = name, chosen.columns.tobytes() if reads == "columns" else None
            if str(key) not in settings or (reads == "columns" and len(sample.teaching) < TUNING_ROWS):
                settings[str(key)] = tune(X, targets)
            members.append(TargetMember(name, reads, fit(X, targets, settings[str(key)]), warp))
        return Regression(TargetBlend(own, diffusion, tuple(members)), None, Diagnostics(n_iter=1), costly)

    *folds, everything = sample.trainings
    whole = fitted(everything)  # first, as the folds take over its settings
    yield from map(fitted, folds)
    yield whole


def _recipes(
    inputs: MemberInputs, has_plain: bool, diffusion: Diffusion | None, has_table: bool, is_number: bool, seed: int
) -> list[Recipe]:
    def kernel(name: str, reads: str, groups: Callable[[int], np.ndarray]) -> Recipe:
        def tune(X: np.ndarray, targets: np.ndarray) -> Tuning:
            return tuned(X, targets, groups(X.shape[1]), is_number and reads == "columns")

        return Recipe(name, reads, fit_kernel, tune)

    width = inputs.points.shape[1]
    recipes = [Recipe("linear", "linear", fit_ridge, best_penalty)]
    if inputs.terms is not None and inputs.terms is not inputs.features:
        recipes.append(Recipe("terms", "terms", fit_ridge, best_penalty))
    if has_plain:
        recipes.append(kernel("kernel", "points", partial(np.zeros, dtype=int)))
    if diffusion:
        recipes.append(kernel("manifold kernel", "manifold", lambda count: (np.arange(count) >= width).astype(int)))
    if has_table:
        recipes += [kernel("column kernel", "columns", np.arange), Recipe("forest", "columns", partial(_forest, seed))]
    if has_table and is_number:
        recipes.append(Recipe("boosting", "columns", partial(_boosting, seed)))
    return recipes


def _forest(seed: int, X: np.ndarray, targets: np.ndarray, _: None) -> Predictor:
    is_number = targets.shape[1] == 1
    settings: dict[str, Any] = {"max_features": 0.7 if is_number else "sqrt", "min_samples_leaf": 1 if is_number else 2}
    trees = fit_averaging(X, targets, N_TREES, seed, splitter="random", **settings)
    return replace(trees, values=trees.values / np.float32(N_TREES))


def _boosting(seed: int, X: np.ndarray, targets: np.ndarray, _: None) -> Predictor:
    """Few labels bear neither many rounds nor large trees."""
    rounds, leaves = int(np.clip(4 * len(X) ** 0.5, 10, 250)), int(np.clip(len(X) ** 0.36, 4, 31))
    return fit_boosted_number(X, targets[:, 0], seed, max_iter=rounds, learning_rate=0.08, max_leaf_nodes=leaves)

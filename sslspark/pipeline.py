"""A run's stages in their order: represent, connect, solve, decide. Only this file calls the stage cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from sklearn.utils import check_random_state

from sslspark.corpus import HURRIED_ROWS, Corpus
from sslspark.data.dataset import Dataset
from sslspark.decision.estimates import Estimates
from sslspark.decision.model import Fit, Model
from sslspark.decision.predictions import Outputs
from sslspark.decision.vocabulary import Vocabulary
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Blocks, LocalEngine
from sslspark.errors import InputError
from sslspark.features.projection import Projection
from sslspark.graph.build import GraphSettings
from sslspark.io.memory import refuse_beyond_memory
from sslspark.log import RunLog
from sslspark.persistence.cache import NO_CACHE, StageCache
from sslspark.persistence.model import TableModel
from sslspark.scores import Scores
from sslspark.table_corpus import Inputs, LabelledTable, TableCorpus
from sslspark.validation.conflicts import report_conflicts


class Solver(Protocol):
    """What the pipeline asks of a method."""

    random_state: Any

    @property
    def _connects(self) -> bool: ...

    def _check(self, corpus: Corpus) -> None: ...

    def _geometry(self, corpus: Corpus) -> GraphSettings | None: ...

    def _starts_on_a_sample(self, corpus: Corpus) -> bool: ...

    def _solution(self, corpus: Corpus) -> Fit: ...


class Solved(NamedTuple):
    scores: Blocks[Any]  # `Scores` or `Estimates`, aligned with the corpus's blocks; a given label is certain
    model: Model | None
    diagnostics: Diagnostics


@dataclass(frozen=True)
class Labelled:
    source: TableCorpus
    scores: Blocks[Any]
    added: Blocks[pa.Table]  # the new columns, aligned with the input's blocks
    schema: pa.Schema  # of `added`
    model: TableModel
    diagnostics: Diagnostics


def label_tables(
    tables: Blocks[pa.Table],
    inputs: Inputs,
    method: Solver,
    outputs: Outputs,
    log: RunLog,
    cache: StageCache = NO_CACHE,
    hold: Callable[[TableCorpus, Blocks[Scores]], Blocks[Scores]] | None = None,
    vet: Callable[[str], None] = lambda task: None,
) -> Labelled:
    """Arrow blocks with few labels in, and a prediction for every row out.

    `hold` may keep earlier labels, and `vet` refuse the task that the labels turn out to set.
    """
    source = represent(tables, inputs, log, cache)
    corpus, task = source.corpus, source.supervision.task
    schema = outputs.schema(source.schema.names, source.classes, source.label_source.kind, task)
    vet(task)
    if outputs.probabilities and tables.engine.in_memory:
        refuse_beyond_memory(4 * corpus.n_rows * corpus.n_classes, "`probabilities`")
    (scores, model, diagnostics), vocabulary = solve_table(method, source, cache)
    with log.stage("solve"):
        labels, scores = corpus.supervision.labels, hold(source, scores) if hold else scores
        added = scores.map(
            outputs.columns, labels, classes=source.classes, schema=schema, hierarchy=source.hierarchy
        ).keep()
    return Labelled(source, scores, added, schema, TableModel.of(method, model, source, vocabulary), diagnostics)


def represent(tables: Blocks[pa.Table], inputs: Inputs, log: RunLog, cache: StageCache = NO_CACHE) -> TableCorpus:
    """From a table's columns to labels and features."""
    with log.stage("features"):
        table = LabelledTable.read(tables, replace(inputs, sorts=inputs.sorts and not cache.keeps_stored_order), log)
        try:
            featurized = cache.features(table, log)
        except InputError as error:
            if inputs.edges is None or inputs.columns.features or inputs.columns.embed:
                raise
            log.warn(f"only the edges are used, since {error}")  # nobody asked for those columns
            table = replace(table, columns=replace(table.columns, features_col=None, text_col=[], feature_cols=[]))
            featurized = table.featurize(log)
        return table.joined(*featurized, log)


def solve_table(method: Solver, source: TableCorpus, cache: StageCache = NO_CACHE) -> tuple[Solved, Vocabulary | None]:
    """With less confidence in texts of unknown words, which the features alone do not show."""
    solved, corpus = solve(method, source.corpus, cache), source.corpus
    with corpus.log.stage("solve"):
        has_classes = corpus.supervision.targets is None
        if vocabulary := Vocabulary.fit(source.featurizer, source.blocks, corpus) if has_classes else None:
            scores = source.blocks.map(vocabulary.temper, solved.scores).map(Scores.clamped, corpus.supervision.labels)
            solved = solved._replace(scores=scores.keep())
    return solved, vocabulary


def solve(method: Solver, corpus: Corpus, cache: StageCache = NO_CACHE) -> Solved:
    """Fit a method to features, on any engine."""
    method._check(corpus)
    corpus = seeded(corpus, method.random_state)
    with corpus.engine.scope() as results, corpus.log.stage("solve"):
        report_conflicts(corpus)  # also for a stored solve, since it names rows by their place in today's file
        solved = Solved(*cache.solve(method, corpus, partial(learn, method, corpus, cache)))
        results.append(solved.scores)
    return solved


def connect(method: Solver, corpus: Corpus, cache: StageCache) -> Corpus:
    """With the projection and the neighbour graph that the method asks for. Neither depends on the labels."""
    if (settings := method._geometry(corpus)) is None or corpus.n_features == 0:
        return corpus
    settings._check_graph(corpus.n_rows)
    with corpus.log.stage("graph"):
        fit = partial(Projection.fit, corpus.dataset, settings.metric, settings.n_components)
        projection = cache.projection(corpus.dataset, settings, fit)
        connector = partial(_connected, dataset=corpus.dataset, projection=projection, cache=cache)
        if method._starts_on_a_sample(corpus):
            return replace(
                corpus, placement=(projection, projection.place_all(corpus, keep=False)), connector=connector
            )
        if corpus.graph is None and method._connects and not corpus.supervision.is_only_weak:
            return connector(corpus, settings)
        return replace(corpus, placement=(projection, projection.place_all(corpus)))


def _connected(
    corpus: Corpus, settings: GraphSettings, dataset: Dataset, projection: Projection, cache: StageCache
) -> Corpus:
    with corpus.log.stage("graph"):
        points = projection.place_all(corpus)
        k = settings._k(points, int(np.count_nonzero(corpus.supervision.counts)))
        graph = cache.graph(dataset, projection, points.dataset, settings, k, corpus.log)
    return replace(corpus, placement=(projection, points), graph=graph)


def learn(method: Solver, corpus: Corpus, cache: StageCache) -> Solved:
    """In a hurry, a method that would need the whole corpus's graph gets a sample, and its model labels the rest."""
    if not (corpus.hurried and method._connects) or method._starts_on_a_sample(corpus) or corpus.n_rows <= HURRIED_ROWS:
        prepared = connect(method, corpus, cache)
        return decide(prepared, method._solution(prepared))
    rows = corpus.representative(HURRIED_ROWS, HURRIED_ROWS)
    with LocalEngine() as engine:
        _, model, diagnostics = learn(method, corpus.gathered(engine, rows), NO_CACHE)
    return decide(corpus, Fit(None, model, replace(diagnostics, n_sampled=len(rows))))


def decide(corpus: Corpus, fit: Fit) -> Solved:
    """Every row's probabilities, with the given labels clamped."""
    scores, model, diagnostics = fit
    if scores is None:
        assert model is not None
        scores = corpus.blocks.map(model.fitted_scores)
    if corpus.graph is not None:
        diagnostics = Diagnostics(n_edges=corpus.graph.n_edges, recall=corpus.graph.recall) | diagnostics
    labels, targets = corpus.supervision.labels, corpus.supervision.targets
    clamp: Any = Scores.clamped if targets is None else partial(Estimates.clamped, targets=targets.values)
    return Solved(scores.map(clamp, labels).keep(), model, diagnostics)


def seeded(corpus: Corpus, seed: Any) -> Corpus:
    """`seed` is an integer, None or a RandomState."""
    seed = int(seed) % 2**31 if isinstance(seed, Integral) else int(check_random_state(seed).randint(2**31))
    return replace(corpus, seed=seed)

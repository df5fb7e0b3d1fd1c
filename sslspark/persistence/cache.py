"""Each stage of a run is loaded if a finished one fits the data and the settings, and otherwise computed and stored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn import exceptions

from sslspark.arrays import hash64, row_hashes, to_dense
from sslspark.corpus import Corpus, Rows
from sslspark.data.blocks import TableBlock
from sslspark.data.dataset import Dataset, Vectors
from sslspark.data.joins import taken
from sslspark.decision.estimates import Estimates
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.features.featurizers import Featurizer, ship_encoders
from sslspark.features.projection import Projection
from sslspark.graph.blocks import Graph
from sslspark.graph.build import GraphSettings, build_graph
from sslspark.graph.updating import History, updated_graph
from sslspark.log import RunLog
from sslspark.params import parameters
from sslspark.persistence.earlier import earlier_graph, earlier_vectors, graph_arrays, read_graph_block, reading_key
from sslspark.persistence.fingerprints import (
    column_hashes,
    feature_hashes,
    fingerprint,
    of_arrays,
    of_columns,
    of_edges,
    of_hashes,
    of_supplement,
    of_weak_evidence,
)
from sslspark.persistence.migration import MANIFEST
from sslspark.persistence.records import stored_fields
from sslspark.persistence.stages import Damaged, Part, StoredStage, read_rows
from sslspark.scores import Scores
from sslspark.table_corpus import Featurized, LabelledTable
from sslspark.version import __version__

T = TypeVar("T")

REUSED, UPDATED = "reused", "updated"
# A smaller graph is searched afresh in a second or two.
FEWEST_UPDATED = 50_000
ROWS_RECHECKED = 8


class StageCache:
    """The stages of one run. `folder` keeps them all, and `graph_folder` the graph, with or without the other."""

    def __init__(self, log: RunLog, folder: Path | None = None, graph_folder: Path | None = None):
        self._log, self._folder, self._graph_folder = log, folder, graph_folder or folder
        self._wants_graph = bool(graph_folder)
        self._known: WeakKeyDictionary[Blocks[Any], str] = WeakKeyDictionary()  # the fingerprints of features
        self._table: LabelledTable | None = None
        self._hashes: Blocks[tuple[np.ndarray, np.ndarray]] | None = None  # of each row's features

    def features(self, table: LabelledTable, log: RunLog) -> Featurized:
        self._table = table if self._folder else None
        blocks, labels, starts, columns = table.blocks, table.supervision.labels, table.starts, table.columns
        if not self._folder or columns.features_col or not columns.features:  # the input already holds them
            return table.featurize(log)
        with log.stage("store"):
            reading = reading_key(table)
            key = fingerprint(reading, starts[-1], of_columns(blocks, columns.features))
        entry = StoredStage(self._folder, "features", key)
        texts = blocks.map(column_hashes, names=(columns.text_col or []) if columns.embed else [])

        def compute() -> Featurized:
            with log.stage("store"):
                recalled = earlier_vectors(entry, table, texts)
            if recalled is None:
                return table.featurize(log)
            log.stored[entry.stage] = f"{UPDATED}: {recalled.n_new:,} new or changed text(s) were embedded"
            return table.featurize(log, recalled.vectors, recalled.featurizer)

        def split(made: Featurized) -> tuple[Any, Blocks[Any]]:
            return (made[0], starts, reading), texts.map(lambda hashes, rows: Vectors(hashes, rows.X), made[1])

        def load(head: tuple[Featurizer, np.ndarray, str], parts: list[Part]) -> Featurized:
            featurizer, stored, _ = head
            ship_encoders(featurizer, blocks.engine.ship)
            found = labels.indices().map(read_rows, starts=starts, parts=parts, stored=stored, stack=Vectors.stack)
            rows = blocks.map(lambda block, own, y: Rows(block.numbers, own.X, y), found, labels).keep()
            rows.map(_recheck, blocks, featurizer=featurizer).collect()
            return featurizer, rows

        return self._run(entry, compute, split, load)

    def projection(self, dataset: Dataset, settings: GraphSettings, compute: Callable[[], Projection]) -> Projection:
        """It is stored beside the graph, since another machine's arithmetic would give a slightly other one."""
        if not self._graph_folder:
            return compute()
        key = fingerprint(self._features_key(dataset), (settings.metric, settings.n_components), dataset.seed)
        entry = StoredStage(self._graph_folder, "space", key)
        return self._run(entry, compute, lambda made: (made, None), lambda head, _: head)

    def graph(
        self, dataset: Dataset, projection: Projection, points: Dataset, settings: GraphSettings, k: int, log: RunLog
    ) -> Graph:
        build = partial(build_graph, points, settings, k, projection.unit, log)
        if not self._graph_folder:
            return build()
        values = {parameter.name: getattr(settings, parameter.name) for parameter in parameters(GraphSettings)}
        space = fingerprint(self._features_key(dataset), stored_fields(projection))
        key = fingerprint(space, {**values, "n_neighbors": k, "unit": projection.unit}, dataset.seed)
        entry, identities = StoredStage(self._graph_folder, "graph", key), self._identities(dataset, settings)
        # A graph is updated only from one that was made in the same way.
        kin = identities and self._table and fingerprint(reading_key(self._table), values, k, dataset.seed)
        histories = [History(dataset.n_rows)]

        def compute() -> Graph:
            with log.stage("store"):
                earlier = identities and earlier_graph(entry, kin, dataset.engine)
            if not (identities and earlier):
                return build()
            if not (update := updated_graph(earlier, points, identities, k, settings.min_recall, log)):
                log.stored[entry.stage] = "computed: the rows have drifted too far from those of the stored one"
                return build()
            log.stored[entry.stage] = f"{UPDATED}: {update.n_new:,} row(s) were searched"
            histories.append(update.history)
            return update.graph

        def split(graph: Graph) -> tuple[Any, Blocks[Any]]:
            numbers = graph.blocks.map(lambda block: block.numbers)
            more = [taken(identities, dataset.starts, numbers)] if identities else []
            return (graph.n_edges, graph.nbytes, graph.recall, kin, *histories[-1]), graph.blocks.map(
                graph_arrays, *more
            )

        def load(head: tuple, parts: list[Part]) -> Graph:
            return Graph(
                _checked(dataset.engine.scatter(parts).map(read_graph_block).map(itemgetter(0)).keep()), *head[:3]
            )

        return self._run(entry, compute, split, load)

    @property
    def keeps_stored_order(self) -> bool:
        """A graph of the first format knows its rows only by their place in the file."""
        return bool(self._graph_folder and any(self._graph_folder.glob(f"graph-*/{MANIFEST}")))

    def _identities(self, dataset: Dataset, settings: GraphSettings) -> Blocks[np.ndarray] | None:
        """A hash of each row's id and inputs, if a later run could update this graph and save time by it."""
        table, is_usual = self._table, (settings.kernel, settings.weights) == ("knn", "self-tuning")
        if not (
            table and table.keys and self._hashes and is_usual and FEWEST_UPDATED < dataset.n_rows == table.starts[-1]
        ):
            return None
        # Other features follow the whole corpus's statistics, and so change a little every day.
        if table.columns.features == [table.columns.features_col]:
            inputs = self._hashes.map(itemgetter(0))
        else:
            inputs = table.blocks.map(column_hashes, names=table.columns.features)
        return inputs.map(lambda own, keys: hash64(hash64(own) + keys), table.keys)

    def solve(self, method: Any, corpus: Corpus, compute: Callable[[], tuple]) -> tuple:
        """`compute` gives the scores, the model and the diagnostics."""
        starts, stored = corpus.starts, self._log.stored
        stack = Scores.stack if corpus.supervision.targets is None else Estimates.stack

        def load(head: tuple, parts: list[Part]) -> tuple:
            indices = corpus.supervision.labels.indices()
            scores = indices.map(read_rows, starts=starts, parts=parts, stored=head[0], stack=stack)
            return _checked(scores.keep()), *head[1:]

        if self._folder and (key := self._solve_key(method, corpus)):
            solved = self._run(
                StoredStage(self._folder, "solve", key), compute, lambda fit: ((starts, *fit[1:]), fit[0]), load
            )
        else:
            solved = compute()
        if self._wants_graph and "graph" not in stored and stored.get("solve") != REUSED:
            self._log.warn("`save_graph` had no effect, as this run searched for no neighbour graph")
        return solved

    def _solve_key(self, method: Any, corpus: Corpus) -> str | None:
        try:
            settings = fingerprint(type(method).__module__, type(method).__name__, method.get_params(deep=False))
        except TypeError:
            settings = None
        if settings is None or method.random_state is None:
            self._log.stored["solve"] = "not stored: a parameter, such as a learner or the seed, is no plain value"
            return None
        with self._log.stage("store"):
            labels, steps = (
                part and of_arrays(part, corpus.starts) for part in (corpus.supervision.labels, corpus.steps)
            )
            classes = list(map(repr, corpus.supervision.classes.tolist()))
            if (targets := corpus.supervision.targets) is not None:
                classes += [targets.task, fingerprint(row_hashes(targets.values))]
            graph = corpus.graph and corpus.graph.given and of_edges(corpus.graph.given)
            weak = corpus.supervision.weak and of_weak_evidence(corpus.supervision.weak, corpus.starts)
            more = vars(corpus.layout), corpus.layout.has_supplement and of_supplement(corpus.blocks)
        data = self._features_key(corpus), labels, classes, steps, graph, corpus.views, weak, more, corpus.hurried
        # A solve that was stored without saving its graph must not stand in for one that does.
        return fingerprint(__version__, settings, data, self._wants_graph)

    def _features_key(self, dataset: Dataset) -> str:
        if dataset.blocks not in self._known:
            with self._log.stage("store"):
                self._hashes = dataset.blocks.map(feature_hashes).keep()
                values = of_hashes(self._hashes)
                self._known[dataset.blocks] = fingerprint(dataset.n_rows, dataset.n_features, values)
        return self._known[dataset.blocks]

    def _run(
        self,
        entry: StoredStage,
        compute: Callable[[], T],
        split: Callable[[T], tuple[Any, Blocks[Any] | None]],
        load: Callable[[Any, list[Part]], T],
    ) -> T:
        """`split` gives a result's small head and its blocks, from which `load` puts it together again."""
        log, has_others = self._log, any(other.is_complete for other in entry.others())
        why = "the stored one is of other data or settings" if has_others else "none was stored"
        if entry.is_complete:
            try:
                with log.stage("store"):
                    head, notes, parts = entry.open()
                    result = load(head, parts)
                log.warnings += [getattr(exceptions, category, UserWarning)(text) for category, text in notes]
                log.stored[entry.stage] = REUSED
                return result
            except Damaged as damage:
                why = f"the stored one is unusable ({damage})"
                log.warn(f"{entry.folder} is unusable ({damage}), so it was computed again")
        n_warnings = len(log.warnings)
        log.stored.pop(entry.stage, None)
        result = compute()
        log.stored.setdefault(entry.stage, f"computed: {why}")
        with log.stage("store"):
            head, blocks = split(result)
            try:
                entry.save(head, [(type(note).__name__, str(note)) for note in log.warnings[n_warnings:]], blocks)
            except InputError as refusal:
                entry.remove()
                log.stored[entry.stage] = f"not stored: {refusal}"
        return result


NO_CACHE = StageCache(RunLog())


def _checked(blocks: Blocks[T]) -> Blocks[T]:
    """On Spark, a damaged part shows only when its block is read."""
    blocks.map(len).collect()
    return blocks


def _recheck(rows: Rows, block: TableBlock, featurizer: Featurizer) -> None:
    """A name says too little about an embedding model, which may have been replaced since."""
    if len(block) and block.start == 0:
        fresh = to_dense(featurizer.transform(replace(block, table=block.table[:ROWS_RECHECKED])))
        stored = to_dense(rows.X[:ROWS_RECHECKED])
        if fresh.shape != stored.shape or not np.allclose(fresh, stored, atol=1e-4):
            raise Damaged("its first rows now get other features")

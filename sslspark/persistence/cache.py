"""Each stage of a run is loaded if a finished one fits the data and the settings, and otherwise computed and stored."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn import exceptions

from sslspark.arrays import stack_rows, to_dense
from sslspark.corpus import Corpus, Rows
from sslspark.data.blocks import TableBlock
from sslspark.data.dataset import Dataset
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.features.featurizers import Featurizer, ship_encoders
from sslspark.features.projection import Projection
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.build import GraphSettings
from sslspark.log import RunLog
from sslspark.params import parameters
from sslspark.persistence.fingerprints import (
    fingerprint,
    of_arrays,
    of_columns,
    of_edges,
    of_features,
    of_supplement,
    of_weak_evidence,
)
from sslspark.persistence.records import stored_fields
from sslspark.persistence.stages import Damaged, Part, StoredStage, read_rows
from sslspark.scores import Scores
from sslspark.table_corpus import LabelledTable
from sslspark.version import __version__

T = TypeVar("T")
Featurized = tuple[Featurizer, Blocks[Rows]]

REUSED = "reused"
ROWS_RECHECKED = 8


class StageCache:
    """The stages of one run. `folder` keeps them all, and `graph_folder` the graph, with or without the other."""

    def __init__(self, log: RunLog, folder: Path | None = None, graph_folder: Path | None = None):
        self._log, self._folder, self._graph_folder = log, folder, graph_folder or folder
        self._wants_graph = bool(graph_folder)
        self._known: WeakKeyDictionary[Blocks[Any], str] = WeakKeyDictionary()  # the fingerprints of features

    def features(self, table: LabelledTable, compute: Callable[[], Featurized]) -> Featurized:
        blocks, labels, starts, columns = table.blocks, table.supervision.labels, table.starts, table.columns
        if not self._folder or columns.features_col or not columns.features:  # the input already holds them
            return compute()
        with self._log.stage("store"):
            kinds = [str(table.schema.field(name).type) for name in columns.features]
            unread = dict.fromkeys(["label_col", "id_col", "output_prefix", "keep_cols", "weak_cols", "rule_cols"])
            settings = asdict(columns) | unread
            named = type(columns.feature_cols).__name__
            key = fingerprint(__version__, settings, named, kinds, starts[-1], of_columns(blocks, columns.features))

        def load(head: tuple[Featurizer, np.ndarray], parts: list[Part]) -> Featurized:
            featurizer, stored = head
            ship_encoders(featurizer, blocks.engine.ship)
            X = labels.indices().map(read_rows, starts=starts, parts=parts, stored=stored, stack=stack_rows)
            rows = blocks.map(lambda block, X, y: Rows(block.numbers, X, y), X, labels).keep()
            rows.map(_recheck, blocks, featurizer=featurizer).collect()
            return featurizer, rows

        entry = StoredStage(self._folder, "features", key)
        return self._run(entry, compute, lambda made: ((made[0], starts), made[1].map(lambda rows: rows.X)), load)

    def projection(self, dataset: Dataset, settings: GraphSettings, compute: Callable[[], Projection]) -> Projection:
        """It is stored beside the graph, since another machine's arithmetic would give a slightly other one."""
        if not self._graph_folder:
            return compute()
        key = fingerprint(self._features_key(dataset), (settings.metric, settings.n_components), dataset.seed)
        entry = StoredStage(self._graph_folder, "space", key)
        return self._run(entry, compute, lambda made: (made, None), lambda head, _: head)

    def graph(
        self, dataset: Dataset, projection: Projection, settings: GraphSettings, k: int, compute: Callable[[], Graph]
    ) -> Graph:
        if not self._graph_folder:
            return compute()

        def load(head: tuple[int, int, float], parts: list[Part]) -> Graph:
            return Graph(_checked(dataset.engine.scatter(parts).map(_read_graph_block).keep()), *head)

        def split(graph: Graph) -> tuple[Any, Blocks[Any]]:
            return (graph.n_edges, graph.nbytes, graph.recall), graph.blocks.map(_graph_arrays)

        values = {parameter.name: getattr(settings, parameter.name) for parameter in parameters(GraphSettings)}
        points = fingerprint(self._features_key(dataset), stored_fields(projection))
        key = fingerprint(points, {**values, "n_neighbors": k, "unit": projection.unit}, dataset.seed)
        return self._run(StoredStage(self._graph_folder, "graph", key), compute, split, load)

    def solve(self, method: Any, corpus: Corpus, compute: Callable[[], tuple]) -> tuple:
        """`compute` gives the scores, the model and the diagnostics."""
        starts, stored = corpus.starts, self._log.stored

        def load(head: tuple, parts: list[Part]) -> tuple:
            indices = corpus.supervision.labels.indices()
            scores = indices.map(read_rows, starts=starts, parts=parts, stored=head[0], stack=Scores.stack)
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
            graph = corpus.graph and corpus.graph.given and of_edges(corpus.graph.given)
            weak = corpus.supervision.weak and of_weak_evidence(corpus.supervision.weak, corpus.starts)
            more = vars(corpus.layout), corpus.layout.has_supplement and of_supplement(corpus.blocks)
        data = self._features_key(corpus), labels, classes, steps, graph, corpus.views, weak, more, corpus.hurried
        # A solve that was stored without saving its graph must not stand in for one that does.
        return fingerprint(__version__, settings, data, self._wants_graph)

    def _features_key(self, dataset: Dataset) -> str:
        if dataset.blocks not in self._known:
            with self._log.stage("store"):
                values = of_features(dataset.blocks)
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
        result = compute()
        log.stored[entry.stage] = f"computed: {why}"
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


def _graph_arrays(block: GraphBlock) -> dict[str, Any]:
    peers = np.array([(peer, rows.start, rows.stop) for peer, rows in block.peers], np.int64).reshape(-1, 3)
    return {**vars(block), "peers": peers}


def _read_graph_block(part: Part) -> GraphBlock:
    arrays = part.read()
    peers = [(peer, slice(start, stop)) for peer, start, stop in arrays["peers"].tolist()]
    return GraphBlock(**{**arrays, "peers": peers})

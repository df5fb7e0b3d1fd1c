"""Each stage of a run is loaded if a finished one fits the data and the settings, and otherwise computed and stored."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from sslspark import __version__
from sslspark.arrays import stack_rows, to_dense
from sslspark.corpus import Corpus, Rows
from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError
from sslspark.graph.blocks import Edges, Graph, GraphBlock
from sslspark.graph.space import Space
from sslspark.journal import Journal
from sslspark.methods.fit import Fit
from sslspark.scores import Scores
from sslspark.stages.fingerprints import fingerprint, of_arrays, of_columns, of_edges, of_features
from sslspark.stages.shelf import Damaged, Entry, Part, prepare, read_rows
from sslspark.tables.columns import Block, Columns
from sslspark.tables.features import Featurizer
from sslspark.tables.storage import is_url

if TYPE_CHECKING:
    from sslspark.methods.base import Method

T = TypeVar("T")
Features = tuple[Featurizer, Blocks[Rows]]

REUSED = "reused"
ROWS_RECHECKED = 8


class Stages:
    """The stages of one run. `folder` keeps them all, and `graph_folder` the graph, with or without the other."""

    def __init__(self, engine: Engine, journal: Journal, folder: str | Path | None, graph_folder: str | Path | None):
        self._engine, self._journal = engine, journal
        self._folder = _prepared(folder, engine)
        self._graph_folder = _prepared(graph_folder, engine) or self._folder
        self._wants_graph = bool(graph_folder)
        self._used: set[Entry] = set()
        # The fingerprint of the features behind each of these blocks, and of the space that they were placed in.
        self._known: WeakKeyDictionary[Blocks[Rows], Any] = WeakKeyDictionary()

    def features(
        self,
        blocks: Blocks[Block],
        labels: Blocks[np.ndarray],
        starts: np.ndarray,
        columns: Columns,
        compute: Callable[[], Features],
    ) -> Features:
        if not self._folder or columns.features_col or not columns.features:  # the input already holds them
            return compute()
        with self._journal.stage("store"):
            kinds = blocks.map(lambda block: [str(block.table[name].type) for name in columns.features]).collect()[0]
            settings = asdict(replace(columns, label_col=None, id_col=None, output_prefix="", keep_cols=None))
            named = type(columns.feature_cols).__name__
            key = fingerprint(__version__, settings, named, kinds, starts[-1], of_columns(blocks, columns.features))

        def load(head: tuple[Featurizer, np.ndarray], parts: list[Part]) -> Features:
            featurizer, stored = head
            X = labels.indices().map(read_rows, starts=starts, parts=parts, stored=stored, stack=stack_rows)
            rows = blocks.map(lambda block, X, y: Rows(block.numbers, X, y), X, labels).keep()
            rows.map(_recheck, blocks, featurizer=featurizer).collect()
            return featurizer, rows

        entry = Entry(self._folder, "features", key)
        return self._run(entry, compute, lambda made: ((made[0], starts), made[1].map(lambda rows: rows.X)), load)

    def place(self, corpus: Corpus, settings: Any, fit: Callable[[], Space]) -> tuple[Space, Corpus]:
        """The space is stored beside the graph, since another machine's arithmetic would give a slightly other one."""
        assert self._graph_folder
        data = self._features_key(corpus)
        entry = Entry(self._graph_folder, "space", fingerprint(data, settings, corpus.seed))
        space = self._run(entry, fit, lambda space: (vars(space), None), lambda head, _: Space(**head))
        points = space.place_corpus(corpus)
        self._known[points.blocks] = fingerprint(data, vars(space))
        return space, points

    def graph(self, points: Corpus, settings: Any, compute: Callable[[], Graph]) -> Graph:
        assert self._graph_folder

        def load(head: tuple[int, int], parts: list[Part]) -> Graph:
            return Graph(_checked(self._engine.scatter(parts).map(_read_graph_block).keep()), *head)

        entry = Entry(self._graph_folder, "graph", fingerprint(self._features_key(points), settings, points.seed))
        return self._run(
            entry, compute, lambda graph: ((graph.n_edges, graph.nbytes), graph.blocks.map(_graph_arrays)), load
        )

    def solve(self, method: "Method", corpus: Corpus, edges: Blocks[Edges] | None) -> Fit:
        starts, stored = corpus.starts, self._journal.stored

        def load(head: tuple[Any, np.ndarray], parts: list[Part]) -> Fit:
            indices = corpus.labels.indices()
            scores = indices.map(read_rows, starts=starts, parts=parts, stored=head[1], stack=Scores.stack)
            return Fit(_checked(scores.keep()), head[0])

        if self._folder and (key := self._solve_key(method, corpus, edges)):
            entry = Entry(self._folder, "solve", key)
            fit = self._run(entry, lambda: method.learn(corpus), lambda fit: ((fit.model, starts), fit.scores), load)
        else:
            fit = method.learn(corpus)
        if self._wants_graph and "graph" not in stored and stored.get("solve") != REUSED:
            self._journal.warn("--save-graph had no effect, as this run searched for no neighbour graph")
        return fit

    def _solve_key(self, method: "Method", corpus: Corpus, edges: Blocks[Edges] | None) -> str | None:
        try:
            settings = fingerprint(type(method).__module__, type(method).__name__, method.get_params(deep=False))
        except TypeError:
            settings = None
        if settings is None or method.random_state is None:
            self._journal.stored["solve"] = "not stored: a parameter, such as a learner or the seed, is no plain value"
            return None
        with self._journal.stage("store"):
            labels, steps = (part and of_arrays(part, corpus.starts) for part in (corpus.labels, corpus.steps))
            classes, graph = list(map(repr, corpus.classes.tolist())), edges and of_edges(edges)
        data = self._features_key(corpus), labels, classes, steps, graph, corpus.views
        # A solve that was stored without saving its graph must not stand in for one that does.
        return fingerprint(__version__, settings, data, self._wants_graph)

    def _features_key(self, corpus: Corpus) -> str:
        if corpus.blocks not in self._known:
            with self._journal.stage("store"):
                self._known[corpus.blocks] = fingerprint(corpus.n_rows, corpus.n_features, of_features(corpus.blocks))
        return self._known[corpus.blocks]

    def _run(
        self,
        entry: Entry,
        compute: Callable[[], T],
        split: Callable[[T], tuple[Any, Blocks[Any] | None]],
        load: Callable[[Any, list[Part]], T],
    ) -> T:
        """`split` gives a result's small head and its blocks, from which `load` puts it together again."""
        journal, again = self._journal, entry in self._used
        self._used.add(entry)
        why = "the stored one is of other data or settings" if _any_complete(entry.others()) else "none was stored"
        if entry.is_complete:
            try:
                with journal.stage("store"):
                    (head, notes), parts = entry.open()
                    result = load(head, parts)
                journal.replay(notes)
                if not again:
                    journal.stored.setdefault(entry.stage, REUSED)
                return result
            except Damaged as damage:
                why = f"the stored one is unusable ({damage})"
                journal.warn(f"{entry.folder} is unusable ({damage}), so it was computed again")
        with journal.noting() as notes:
            result = compute()
        journal.stored[entry.stage] = f"computed: {why}"
        with journal.stage("store"):
            head, blocks = split(result)
            try:
                entry.save((head, notes), blocks, self._used)
            except InputError as refusal:
                entry.remove()
                journal.stored[entry.stage] = f"not stored: {refusal}"
        return result


def _prepared(name: str | Path | None, engine: Engine) -> Path | None:
    if not name:
        return None
    if is_url(str(name)):
        raise InputError(f"cannot keep stages in {name}: name a plain folder that every executor sees, such as a mount")
    prepare(folder := Path(name).resolve(), engine)
    return folder


def _any_complete(entries: list[Entry]) -> bool:
    return any(entry.is_complete for entry in entries)


def _checked(blocks: Blocks[T]) -> Blocks[T]:
    """On Spark, a damaged part shows only when its block is read."""
    blocks.map(len).collect()
    return blocks


def _recheck(rows: Rows, block: Block, featurizer: Featurizer) -> None:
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

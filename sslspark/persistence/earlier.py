"""What a run can take over from the stages of an earlier one, whose rows were partly others."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from sslspark.data.joins import looked_up, taken
from sslspark.engine import Blocks, Engine
from sslspark.features.embedding import EmbeddedText
from sslspark.features.featurizers import Views, parts_of
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.updating import Earlier, History
from sslspark.persistence.fingerprints import fingerprint
from sslspark.persistence.stages import Damaged, Part, StoredStage
from sslspark.table_corpus import LabelledTable
from sslspark.version import __version__

UNREAD = ("label_col", "id_col", "output_prefix", "keep_cols", "weak_cols", "rule_cols")


class Recollection(NamedTuple):
    featurizer: EmbeddedText
    vectors: Blocks[tuple]  # which of each block's rows are known, and their vectors
    n_new: int


def reading_key(table: LabelledTable) -> str:
    """A fingerprint of how a table's rows become features, whichever rows it has."""
    columns = table.columns
    kinds = [str(table.schema.field(name).type) for name in columns.features]
    return fingerprint(__version__, asdict(columns) | dict.fromkeys(UNREAD), type(columns.feature_cols).__name__, kinds)


def earlier_vectors(entry: StoredStage, table: LabelledTable, hashes: Blocks[np.ndarray]) -> Recollection | None:
    """The embedding of the texts with these `hashes`. Other features are made again as fast as they could be read."""
    for (featurizer, starts, *own), parts in _others(entry):
        text = parts_of(featurizer)[0]
        if own != [reading_key(table)] or isinstance(featurizer, Views) or not isinstance(text, EmbeddedText):
            continue
        if not (text := text.carried_to(table.blocks, str(table.columns.embed), int(table.starts[-1]))):
            continue
        with suppress(Damaged), hashes.engine.scope() as results:
            stored = hashes.engine.scatter(parts).map(Part.read).keep()
            numbers = stored.map(lambda rows, index: starts[index] + np.arange(len(rows)), stored.indices())  # noqa: B023
            found = looked_up(hashes, stored.map(attrgetter("numbers")), numbers)
            n_new = found.map(lambda own: int((own < 0).sum())).sum()
            embedded = stored.map(lambda rows, width: rows.X[:, :width], width=text.n_features)
            vectors = taken(embedded, starts, found.map(lambda own: own[own >= 0]))
            results.append(found.map(lambda own, known: (own >= 0, known), vectors))
            return Recollection(text, results[0], n_new)
    return None


def earlier_graph(entry: StoredStage, kin: Any, engine: Engine) -> Earlier | None:
    for head, parts in _others(entry):
        if head[3:4] == (kin,):
            with suppress(Damaged):
                stored = engine.scatter(parts).map(read_graph_block).keep()
                stored.map(len).collect()  # on Spark, a damaged part shows only when its block is read
                return Earlier(
                    Graph(stored.map(itemgetter(0)), *head[:3]), stored.map(itemgetter(1)), History(*head[4:])
                )
    return None


def graph_arrays(block: GraphBlock, identities: np.ndarray | None = None) -> dict[str, Any]:
    peers = np.array([(peer, rows.start, rows.stop) for peer, rows in block.peers], np.int64).reshape(-1, 3)
    return {**vars(block), "peers": peers, "identities": identities}


def read_graph_block(part: Part) -> tuple[GraphBlock, np.ndarray | None]:
    arrays = part.read()
    identities, peers = arrays.pop("identities", None), arrays["peers"].tolist()
    return GraphBlock(**{**arrays, "peers": [(peer, slice(start, stop)) for peer, start, stop in peers]}), identities


def _others(entry: StoredStage) -> Iterator[tuple[Any, list[Part]]]:
    for other in entry.others():
        with suppress(Damaged):
            head, _, parts = other.open()
            yield head, parts

"""Groups among the rows that fit no class. Each may be a class that nobody has named."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.arrays import hash_uniform, to_dense
from sslspark.corpus import Rows
from sslspark.data.blocks import TableBlock
from sslspark.engine import Blocks
from sslspark.features.projection import Projection
from sslspark.graph.search import squared_distances
from sslspark.quality.causes.parts import Splitter
from sslspark.quality.inferred import look_up
from sslspark.scores import Scores
from sslspark.table_corpus import TableCorpus

# Rows of the classes are clustered too: against them, even a single group stands out.
SAMPLED_OTHERS, SAMPLED_MEMBERS = 1_500, 700
SMALLEST_GROUP, SMALLEST_SHARE, MOST_GROUPS = 5, 0.015, 20
EXAMPLES, TERMS = 3, 5
# A typical term is in several rows of its group, so it gives away no single one.
FEWEST_USES = 3


class Group(NamedTuple):
    rows: int  # of the corpus, as estimated from a sample
    numbers: list[int]  # of its most central rows
    examples: list[Any]  # their ids
    terms: list[str]

    def __str__(self) -> str:
        return f"about {self.rows:,} rows" + f" ({', '.join(self.terms)})" * bool(self.terms)


class Others(NamedTuple):
    label: Any
    rows: int  # given or inferred, whatever their confidence
    groups: list[Group]  # among the inferred ones, the largest first


def find_others(source: TableCorpus, scores: Blocks[Scores]) -> Others | None:
    """None for a run without `other`."""
    corpus, weak = source.corpus, source.corpus.supervision.weak
    if not weak or (other := weak.other) is None:
        return None
    found = scores.map(lambda own, y: (own.winners()[0] == other) & (y < 0), corpus.supervision.labels).keep()
    count, label = int(found.map(np.count_nonzero).sum()), source.classes[other].as_py()
    total = count + int(corpus.supervision.counts[other])
    if count < SMALLEST_GROUP:
        return Others(label, total, [])
    rates = np.array([SAMPLED_MEMBERS / max(corpus.n_rows - count, 1), SAMPLED_OTHERS / count])
    names = [name for name in source.columns.features if name != source.columns.features_col]
    samples, flags, tables = source.blocks.map(_drawn, corpus.blocks, found, rates=rates, names=names).sum()
    rows, is_other, table = Rows.stack(samples), np.concatenate(flags), pa.concat_tables(tables)
    projection = Projection.fit(corpus.dataset, "auto", "auto")
    points = to_dense(projection.transform(rows.X)[0])
    clusters = _clusters(projection.directions(points), is_other)
    uses = _term_uses(Splitter.fit(source.columns, table), table) if names else []
    groups = []
    for members in sorted(clusters, key=len, reverse=True)[:MOST_GROUPS]:
        numbers = rows.numbers[members[:EXAMPLES]]
        examples, size = look_up(source.blocks, numbers, [])[0].to_pylist(), len(members) * count / is_other.sum()
        groups.append(Group(round(size), numbers.tolist(), examples, _typical(uses, members) if uses else []))
    return Others(label, total, groups)


def _drawn(block: TableBlock, rows: Rows, is_other: np.ndarray, rates: np.ndarray, names: list[str]) -> tuple:
    picks = np.flatnonzero(hash_uniform(rows.numbers, 0) < rates[is_other.astype(int)])
    return [rows[picks]], [is_other[picks]], [block.table.select(names).take(picks)]


def _clusters(points: np.ndarray, is_other: np.ndarray) -> list[np.ndarray]:
    """The rows of each dense cluster that is mostly of no class, the most central first."""
    from sklearn.cluster import HDBSCAN  # slow to import

    smallest = max(SMALLEST_GROUP, round(SMALLEST_SHARE * is_other.sum()))
    settings: dict[str, Any] = {"min_samples": SMALLEST_GROUP, "metric": "precomputed", "copy": False}
    labels = HDBSCAN(smallest, **settings).fit_predict(np.sqrt(squared_distances(points, points)))
    cores = [labels == label for label in range(labels.max() + 1)]
    cores = [core & is_other for core in cores if is_other[core].mean() > 0.5]
    if not cores:
        return []
    # HDBSCAN leaves a cluster's outskirts out, so rows as near to its centre as its own are added.
    distances = squared_distances(points, np.stack([points[core].mean(axis=0) for core in cores]))
    clusters = []
    for index, (core, own) in enumerate(zip(cores, distances.T, strict=True)):
        members = np.flatnonzero(
            core | (is_other & (labels < 0) & (distances.argmin(axis=1) == index) & (own <= own[core].max()))
        )
        clusters.append(members[np.argsort(own[members], kind="stable")])
    return [members for members in clusters if len(members) >= SMALLEST_GROUP]


def _term_uses(splitter: Splitter, table: pa.Table) -> list[set[str]]:
    uses: list[set[str]] = [set() for _ in range(len(table))]
    for parts in splitter.parts(table):
        for row, term in zip(parts.rows.tolist(), parts.shown.to_pylist(), strict=True):
            uses[row].add(term)
    return uses


def _typical(uses: list[set[str]], members: np.ndarray) -> list[str]:
    """By their part in the divergence of the group's terms from the sample's."""
    inside, overall = (Counter(term for row in rows for term in uses[row]) for rows in (members, range(len(uses))))
    lifts = {term: count * np.log(count / len(members) / (overall[term] / len(uses))) for term, count in inside.items()}
    common = [term for term, count in inside.items() if term and count >= FEWEST_USES and lifts[term] > 0]
    return sorted(common, key=lambda term: (-lifts[term], term))[:TERMS]

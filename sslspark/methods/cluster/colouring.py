"""Cheap assignments of groups to clusters that keep conflicting groups apart: colourings of a graph.

`costs[g, c]` is the cost of group g in cluster c, and infinite where that is not allowed.
"""

import itertools

import numpy as np
import scipy.sparse as sp
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components

from sslspark.arrays import Matrix
from sslspark.errors import InputError
from sslspark.methods.cluster.constraints import Constraints, abridged, chain

BIDDING_ROUNDS = 600
PRICE_RISE = 1.5
SEARCH_SECONDS = 30
# An impossible set of up to this many groups is cut down until each one is needed.
MOST_SHRUNK = 60
INFEASIBLE = 2


def colour(
    constraints: Constraints, costs: np.ndarray, earlier: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """A valid colouring that costs no more than an `earlier` one. Raises InputError if there is none."""
    colours = costs.argmin(axis=1)
    involved = np.flatnonzero(np.diff(constraints.conflicts.indptr))
    if len(involved) == 0:
        return colours
    graph, costs = constraints.conflicts[involved][:, involved], costs[involved]
    pieces, everyone = connected_components(graph, directed=False)[1], np.arange(len(involved))
    found = _bid(graph, costs, rng)
    spoilt = np.bincount(pieces, _clashing(graph, found)) > 0
    if earlier is None:
        found = _repaired(graph, np.isfinite(costs), found, spoilt[pieces], constraints, involved)
    else:
        before = earlier[involved]
        dearer = np.bincount(pieces, costs[everyone, found] - costs[everyone, before]) >= 0
        found = np.where((spoilt | dearer)[pieces], before, found)
    colours[involved] = _swapped(graph, costs, found)
    return colours


def _clashing(graph: Matrix, colours: np.ndarray) -> np.ndarray:
    edges = graph.tocoo()
    return np.bincount(edges.row, colours[edges.row] == colours[edges.col], len(colours)) > 0


def _bid(graph: Matrix, costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From each group's cheapest colour, raise the price of every broken conflict until one side gives way."""
    edges, colours = graph.tocoo(), costs.argmin(axis=1)
    regrets = costs - costs.min(axis=1, keepdims=True)
    typical = regrets[np.isfinite(regrets) & (regrets > 0)]
    prices = np.full(edges.nnz, np.median(typical) / 100 if len(typical) else 1.0)
    for _ in range(BIDDING_ROUNDS):
        broken = np.flatnonzero(colours.take(edges.row) == colours.take(edges.col))
        if len(broken) == 0:
            break
        prices[broken] *= PRICE_RISE
        # If all moved at once, two groups could chase each other for ever.
        moving = np.unique(edges.row[broken])
        moving = moving[rng.random(len(moving)) < 0.5]
        own = sp.csr_matrix((prices, graph.indices, graph.indptr), graph.shape)[moving]
        fines = sp.csr_matrix((own.data, colours[own.indices], own.indptr), (len(moving), costs.shape[1]))
        colours[moving] = (regrets[moving] + fines.toarray()).argmin(axis=1)
    return colours


def _swapped(graph: Matrix, costs: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Exchange two colours on each connected set of groups that have them, where it saves: Kempe chains.

    This keeps a colouring valid, and with two colours gives the cheapest.
    """
    colours, k = colours.copy(), costs.shape[1]
    wanting, wanted = np.nonzero(costs < costs[np.arange(len(colours)), colours][:, None])
    held = colours[wanting]
    for code in np.unique(np.minimum(held, wanted) * k + np.maximum(held, wanted)):
        first, second = divmod(code, k)
        chosen = np.flatnonzero((colours == first) | (colours == second))
        chains = connected_components(graph[chosen][:, chosen], directed=False)[1]
        others = first + second - colours[chosen]
        saving = np.bincount(chains, costs[chosen, others] - costs[chosen, colours[chosen]]) < 0
        colours[chosen] = np.where(saving[chains], others, colours[chosen])
    return colours


def _repaired(
    graph: Matrix,
    allowed: np.ndarray,
    colours: np.ndarray,
    spoilt: np.ndarray,
    constraints: Constraints,
    groups: np.ndarray,
) -> np.ndarray:
    """With the `spoilt` groups coloured by an exact search. `groups` are their numbers in the constraints."""
    core, peeled = spoilt.copy(), []
    # A group with fewer conflicts than colours can always be coloured last.
    while (easy := core & (graph @ core < allowed.sum(axis=1))).any():
        peeled.append(np.flatnonzero(easy))
        core &= ~easy
    colours, hard = np.where(spoilt, -1, colours), np.flatnonzero(core)
    if len(hard):
        if (exact := _search(graph, allowed, hard)) is None:
            names = [constraints.name(group) for group in groups[_culprits(graph, allowed, hard)]]
            raise InputError(
                f"the cannot_link pairs among [{abridged(names, ', ')}] cannot all hold in {allowed.shape[1]} "
                "clusters; drop one, or raise n_clusters (rows count from 0)"
            )
        colours[hard] = exact
    for group in itertools.chain.from_iterable(reversed(peeled)):
        taken = colours[graph.indices[graph.indptr[group] : graph.indptr[group + 1]]]
        colours[group] = np.setdiff1d(np.flatnonzero(allowed[group]), taken)[0]
    return colours


def _search(graph: Matrix, allowed: np.ndarray, chosen: np.ndarray) -> np.ndarray | None:
    """A colouring of the chosen groups, as an integer program; None if there is none."""
    edges, allowed = sp.triu(graph[chosen][:, chosen]).tocoo(), allowed[chosen].copy()
    size, k = allowed.shape
    if allowed.all():  # the colours are then interchangeable, which would make the search k times as long
        allowed[np.bincount(edges.row, minlength=size).argmax(), 1:] = False
    ends = sp.eye(size, format="csr")
    rules = [
        LinearConstraint(sp.kron(ends, np.ones((1, k))), 1, 1),
        LinearConstraint(sp.kron(ends[edges.row] + ends[edges.col], sp.eye(k)), ub=1),
    ]
    bounds = Bounds(0, allowed.ravel().astype(float))
    result = milp(
        np.zeros(size * k), integrality=1, bounds=bounds, constraints=rules, options={"time_limit": SEARCH_SECONDS}
    )
    if result.x is None and result.status != INFEASIBLE:
        raise InputError(
            f"{SEARCH_SECONDS} s of search found no way to meet the cannot_link pairs among {size:,} rows or linked "
            f"sets in {k} clusters; some may be wrong, or n_clusters too small"
        )
    return None if result.x is None else result.x.reshape(size, k).argmax(axis=1)


def _culprits(graph: Matrix, allowed: np.ndarray, impossible: np.ndarray) -> np.ndarray:
    """A few of these groups that are impossible to colour on their own."""
    inner, size = graph[impossible][:, impossible], len(impossible)
    if allowed.shape[1] == 2:
        # A path from a group to itself that alternates between two copies of the graph is a cycle of odd length.
        copies = sp.bmat([[None, inner], [inner, None]], format="csr")
        pieces = connected_components(copies, directed=False)[1]
        for start in np.flatnonzero(pieces[:size] == pieces[size:])[:1]:
            impossible = impossible[list(dict.fromkeys(np.array(chain(copies, start, start + size)) % size))]
    for group in impossible if len(impossible) <= MOST_SHRUNK else ():
        rest = impossible[impossible != group]
        if _search(graph, allowed, rest) is None:
            impossible = rest
    return impossible

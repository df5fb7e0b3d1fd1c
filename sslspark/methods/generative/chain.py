"""Forward-backward and Viterbi on sequences laid end to end, however many and however long.

A recursion over steps cannot be vectorised, so the steps are cut into lanes of equal length, without
regard to where sequences start, and all lanes advance together:

    steps   a0 a1 a2 a3 a4 b0 b1 c0 c1        lanes   a0 a1 a2 | a3 a4 b0 | b1 c0 c1

A lane does not know the message that enters it, so it starts from a guess, and is run again from what
its predecessor put out. A chain forgets its past, so the second run soon meets the first and can stop.
If it does not forget, each lane is run from every state, which gives the entering messages outright.
Either way the result is that of the plain recursion.

`evidence` is (states, steps), with a positive value at every step; `first` marks where sequences start.
Every transition has a positive probability.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

# Two runs have met when their messages differ by no more than this share.
AGREEMENT = 1e-10
STEPS_BETWEEN_COMPARISONS = 4

# From a matrix (from, to) and beliefs (from, lanes) to messages (to, lanes).
Step = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Posterior(NamedTuple):
    log_likelihood: float
    states: np.ndarray  # (states, steps): each state's probability, given the whole sequence
    transitions: np.ndarray  # (from, to): expected counts


def forward_backward(
    evidence: np.ndarray, first: np.ndarray, initial: np.ndarray, transitions: np.ndarray
) -> Posterior:
    if first.all():  # no step depends on another
        states, totals = _normalised(evidence * initial[:, None])
        return Posterior(float(np.log(totals).sum()), states, np.zeros_like(transitions))
    filtered = sweep(evidence, first, initial, transitions, _sum_step)
    filtered *= evidence
    totals = filtered.sum(axis=0)
    filtered /= totals
    future = _sweep_back(evidence, first, transitions, _sum_step)
    states = filtered * future
    overlap = states.sum(axis=0)
    states /= overlap
    # A pair's probability is filtered[i, t - 1] transitions[i, j] arriving[j, t].
    arriving = evidence * future
    arriving *= ~first / (totals * overlap)
    return Posterior(float(np.log(totals).sum()), states, transitions * (filtered[:, :-1] @ arriving[:, 1:].T))


def viterbi(evidence: np.ndarray, first: np.ndarray, initial: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Each step's state on its sequence's likeliest path."""
    best = sweep(evidence, first, initial, transitions, _max_step) * evidence
    onward = _sweep_back(best, first, transitions, _trace_step)
    return _normalised(onward * best)[0].argmax(axis=0)


def sweep(evidence: np.ndarray, first: np.ndarray, initial: np.ndarray, matrix: np.ndarray, step: Step) -> np.ndarray:
    """Each step's message: `initial` at a first step, and else step(matrix, the last message times its evidence)."""
    n_states, n_steps = evidence.shape
    lanes = _Lanes(_fold(evidence), _fold(first[None])[:, 0], initial[:, None], matrix, step)
    messages = np.empty_like(lanes.evidence)

    def run(entering: np.ndarray, until_met: bool = False) -> np.ndarray | None:
        """What each lane is handed by its predecessor; None once nothing changes."""
        for place, (message, _) in enumerate(lanes.advance(entering)):
            if place == len(messages):
                break
            compared = until_met and place % STEPS_BETWEEN_COMPARISONS == 0
            if compared and (np.abs(message - messages[place]) <= AGREEMENT * message).all():
                return None
            messages[place] = message
        return np.roll(message, 1, axis=1)

    entering = run(np.full(messages.shape[1:], 1 / n_states))
    # As many tries as cost the same as the sure way.
    for _ in range(n_states):
        entering = None if entering is None else run(entering, until_met=True)
    if entering is not None:
        run(lanes.exact_entries())
    return messages.transpose(1, 2, 0).reshape(n_states, -1)[:, :n_steps]


class _Lanes(NamedTuple):
    evidence: np.ndarray  # (places, states, lanes)
    first: np.ndarray  # (places, lanes)
    initial: np.ndarray
    matrix: np.ndarray
    step: Step

    def advance(self, message: np.ndarray, start: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The messages at each place and past the last, with what was divided out since the one before."""
        totals = np.ones(message.shape[1])
        restarts = np.count_nonzero(self.first, axis=1)
        for place in range(start, len(self.evidence)):
            if restarts[place]:
                message = np.where(self.first[place], self.initial, message)
            yield message, totals
            beliefs, totals = _normalised(message * self.evidence[place])
            message = self.step(self.matrix, beliefs)
        yield message, totals

    def exact_entries(self) -> np.ndarray:
        """A lane acts as one step, whose matrix has what it puts out for each state at its first place."""
        _, n_states, n_lanes = self.evidence.shape
        matrices, log_scales = np.empty((n_lanes, n_states, n_states)), np.zeros((n_lanes, n_states))
        for state, row in enumerate(self.matrix):
            for message, totals in self.advance(np.repeat(row[:, None], n_lanes, axis=1), start=1):
                matrices[:, state] = message.T
                log_scales[:, state] += np.log(totals)
        matrices *= np.exp(log_scales - log_scales.max(axis=1, keepdims=True))[:, :, None]
        entering = np.ones((n_states, n_lanes))
        for lane in range(n_lanes - 1):
            message = self.initial if self.first[0, lane] else entering[:, [lane]]
            beliefs = _normalised(message * self.evidence[0][:, [lane]])[0]
            entering[:, [lane + 1]] = _normalised(self.step(matrices[lane], beliefs))[0]
        return entering


def _sweep_back(evidence: np.ndarray, first: np.ndarray, transitions: np.ndarray, step: Step) -> np.ndarray:
    last = np.roll(first, -1)
    return sweep(evidence[:, ::-1], last[::-1], np.ones(len(evidence)), transitions.T, step)[:, ::-1]


def _fold(values: np.ndarray) -> np.ndarray:
    """From (rows, steps) to (places, rows, lanes). The last lane is filled up with ones."""
    count, n_steps = values.shape
    places = math.isqrt(n_steps // 4) + 1
    whole, rest = divmod(n_steps, places)
    folded = np.empty((places, count, whole + (rest > 0)), values.dtype)
    folded[:, :, :whole] = values[:, : n_steps - rest].reshape(count, whole, places).transpose(2, 0, 1)
    folded[:, :, whole:] = 1
    folded[:rest, :, -1] = values[:, n_steps - rest :].T
    return folded


def _normalised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    totals = values.sum(axis=0)
    values /= totals
    return values, totals


def _sum_step(matrix: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    return matrix.T @ beliefs


def _max_step(matrix: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    best = np.zeros_like(beliefs)
    for row, belief in zip(matrix, beliefs, strict=True):
        np.maximum(best, row[:, None] * belief, out=best)
    return best


def _trace_step(matrix: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    return matrix.T[:, beliefs.argmax(axis=0)]

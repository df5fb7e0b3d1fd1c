"""What each kind of vote says about each class: Dawid and Skene's (1979) model, with the features as a witness."""

import numpy as np

from sslspark.arrays import Matrix, groups, normalised, reciprocal
from sslspark.solvers.losses import softmax
from sslspark.supervision.targets import NAMES, VoteKinds

# A source is first taken to be right this often, and that counts for as much as this many votes.
PRIOR_ACCURACY, PRIOR_VOTES = 0.85, 50
# A name in a text also raises the text's likeness to that name, so it counts for less than other votes.
NAME_WEIGHT = 0.25
# A model that a rule has taught knows what it matches, so beside that model the rule's own vote counts for less.
RULE_WEIGHT = 0.5
# A source with this many votes is noise if its agreement with the other evidence is within so many standard errors
# of chance.
FEWEST_JUDGED, BEYOND_CHANCE = 100, 3.0


class Reliability:
    """For the votes of a sample. `coverage` is each kind's share of the corpus's rows."""

    def __init__(self, kinds: VoteKinds, votes: Matrix, coverage: np.ndarray) -> None:
        self.kinds, self.votes, self.by_kind = kinds, votes, votes.T.tocsr()
        self.counts = self.by_kind.getnnz(axis=1).astype(np.float32)
        self.chance = kinds.classes.mean(axis=1)
        self.is_column = (np.bincount(kinds.source)[kinds.source] > 1) if len(kinds) else np.zeros(0, bool)
        self.is_rule = ~self.is_column | kinds.of_source(NAMES) | kinds.trusted
        # A rule that fires on more rows than a class is likely to have cannot be precise.
        most = np.where(self.is_column, 1, 0.9 * self.chance / np.maximum(coverage, 1e-9))
        self.prior = np.maximum(np.minimum(PRIOR_ACCURACY, most), self.chance + 0.3 * self.chance * (1 - self.chance))
        says_something = ~kinds.trusted & (self.chance < 1)
        self.weights = says_something * np.where(kinds.of_source(NAMES), NAME_WEIGHT, 1) / self._copies()

    def first(self) -> np.ndarray:
        """The log-likelihoods, (kinds, classes), before anything is learned."""
        return self._logs(self._even(self.prior))

    def learned(self, posterior: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        """The same, given each row's probabilities."""
        weighted = posterior * row_weights
        tally, counts = self.by_kind @ weighted, self.by_kind @ row_weights
        # As if the classes were equally common, since how common they are is the features' part.
        shares = normalised(tally * reciprocal(weighted.sum(axis=0) + np.float32(1)))
        hits, source = (shares * self.kinds.classes).sum(axis=1) * counts[:, 0], self.kinds.source
        pooled = (np.bincount(source, hits) + PRIOR_ACCURACY) / (np.bincount(source, counts[:, 0]) + 1)
        prior = self._even(np.where(self.is_column, np.minimum(pooled[source], 0.999), self.prior))
        return self._logs((shares * counts + PRIOR_VOTES * prior) / (counts + PRIOR_VOTES))

    def beside_student(self, logs: np.ndarray) -> np.ndarray:
        return logs * np.where(self.is_rule, RULE_WEIGHT, 1).astype(np.float32)[:, None]

    def noisy(self, logits: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        """Which kinds are of sources that agree only by chance with all else, and with the `labelled` rows too.

        `logits` are from the rows' features and trusted labels, and no row's own votes have entered its logits.
        """
        logs, noisy = self.first(), np.zeros(len(self.kinds), bool)
        logits = logits + self.votes @ logs
        for _, kinds in groups(self.kinds.source) if len(self.kinds) else ():
            if self.counts[kinds].sum() < FEWEST_JUDGED or not self.weights[kinds].any():
                continue
            # A rule has one class, so its rows are compared with all rows; a column's with each other.
            rows = np.unique(self.by_kind[kinds].indices) if len(kinds) > 1 else np.arange(len(logits))
            judged = softmax(logits[rows] - self.votes[rows][:, kinds] @ logs[kinds])
            support, voted = judged @ self.kinds.classes[kinds].T.astype(np.float32), self.votes[rows][:, kinds]
            noisy[kinds] = not any(_beats_chance(support[part], voted[part]) for part in (slice(None), labelled[rows]))
        return noisy

    def _even(self, accuracy: np.ndarray) -> np.ndarray:
        """Each class's share of a kind's rows, if its mistakes are spread evenly."""
        own, accuracy = self.kinds.classes, accuracy[:, None]
        return accuracy * normalised(own.astype(float)) + (1 - accuracy) * normalised((~own).astype(float))

    def _logs(self, shares: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(shares, 1e-9))
        return ((logs - logs.mean(axis=1, keepdims=True)) * self.weights[:, None]).astype(np.float32)

    def _copies(self) -> np.ndarray:
        """About how many kinds cast the same votes as each, itself included. Together they count once."""
        shared = (self.by_kind @ self.votes).tocoo()
        labels = np.unique(self.kinds.labels, return_inverse=True)[1]
        overlaps = shared.data**2 / (self.counts[shared.row] * self.counts[shared.col])
        overlaps *= labels[shared.row] == labels[shared.col]
        return np.maximum(np.bincount(shared.row, overlaps**4, len(self.kinds)), 1)


def _beats_chance(support: np.ndarray, votes: Matrix) -> bool:
    """Whether the votes get more support on their own rows than they would on rows at random."""
    rows, kinds = votes.nonzero()
    if len(rows) == 0:
        return False
    excess = (support[rows, kinds] - support.mean(axis=0)[kinds]).sum()
    # One lucky vote among a few must not count, and none adds more than 1.
    return bool(excess - support.max() / 2 > BEYOND_CHANCE * np.sqrt(support.var(axis=0)[kinds].sum()))

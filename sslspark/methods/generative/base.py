"""What the generative methods share: the rows' weights, and EM on a sample and then over the corpus."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param, stated_prior
from sslspark.diagnostics import Diagnostics
from sslspark.methods.base import Method
from sslspark.methods.declarations import require_labelled
from sslspark.methods.generative.em import Expectations, Family, Weighing, Weights, run_em
from sslspark.methods.generative.mixture import MixtureModel, MixtureProblem
from sslspark.methods.generative.multinomials import MultinomialFamily
from sslspark.methods.generative.readers import Reader, Terms, ordinary
from sslspark.params import declared, integer, number, one_of, param

# A few labelled rows say less about the rates of many terms than about a mean, so they get less of the weight.
GAUSSIAN_WEIGHT, MULTINOMIAL_WEIGHT = 3.0, 10.0


def tol_param(default: float) -> Any:
    return param(default, "EM ends when a round raises the mean log-likelihood by less than this", number(0))


@declared
class GenerativeMethod(Method):
    """Maximises the labelled rows' log-likelihood + a weight times the unlabeled rows' + a log prior."""

    reports = "converged n_iter objectives corpus_objectives"

    unlabeled_weight: float | None = param(
        None,
        "the weight of all the unlabeled rows against all the labelled, up to that of a labelled row each; "
        "0 is supervised, and None is 3 for Gaussians and 10 for counts or symbols",
        number(0, closed=True),
        one_of(None),
    )
    tol: float = tol_param(1e-3)
    max_iter: int = param(200, "the most rounds of EM on the sample", integer(1))
    sample_size: int = param(
        30_000, "EM converges on about this many unlabeled rows, and up to as many labelled", integer(1)
    )
    max_passes: int = param(2, "the most further rounds over a corpus that is larger than the sample", integer(1))

    def _weighing(self, corpus: Corpus, gaussian: bool) -> Weighing:
        usual = GAUSSIAN_WEIGHT if gaussian else MULTINOMIAL_WEIGHT
        ratio = usual if self.unlabeled_weight is None else self.unlabeled_weight
        n_unlabeled = corpus.n_rows - corpus.n_labelled
        return Weighing(corpus.n_labelled, n_unlabeled, min(ratio * corpus.n_labelled, n_unlabeled))

    def _converge(
        self,
        corpus: Corpus,
        weighing: Weighing,
        start: Any,
        maximise: Callable[..., Any],
        on_sample: Callable[[Any], Expectations],
        on_corpus: Callable[[Any], Expectations] | None,
    ) -> tuple[Any, Diagnostics]:
        """The parameters after EM on the sample, and then on the corpus unless the sample was all of it."""
        log, total = corpus.log, weighing.total
        log.progress("EM on a sample")
        parameters, objectives, converged = run_em(on_sample, maximise, start, total, self.tol, self.max_iter)
        found = Diagnostics(converged=converged, n_iter=len(objectives), objectives=objectives, corpus_objectives=[])
        if not converged:
            log.warn("the likelihood was still rising at max_iter; raise it, or tol", ConvergenceWarning)
        if on_corpus is not None:
            log.progress("EM over the corpus")
            parameters, objectives, _ = run_em(on_corpus, maximise, parameters, total, self.tol, self.max_passes)
            found = replace(found, corpus_objectives=objectives)
        return parameters, found


@declared
class MixtureMethod(GenerativeMethod):
    reports = f"{GenerativeMethod.reports} shares"
    gaussian: ClassVar[bool]

    class_shares: Any = class_shares_param()

    def _reader(self, corpus: Corpus, sample: Rows) -> tuple[Reader, Any]:
        """The reader, and whatever else `_start` needs to know of the corpus."""
        raise NotImplementedError

    def _start(self, corpus: Corpus, rows: Rows, weights: Weights, surveyed: Any) -> tuple[Family, np.ndarray]:
        """The family, and first responsibilities for the sample's rows, (components, rows)."""
        raise NotImplementedError

    def _learn(self, corpus: Corpus) -> Fit:
        stated, weighing = stated_prior(self.class_shares, corpus), self._weighing(corpus, self.gaussian)
        weights = weighing.in_corpus
        with corpus.log.stage("features"):
            sample = corpus.sample(self.sample_size, self.sample_size)
            reader, surveyed = self._reader(corpus, sample)
            rows = ordinary(sample if weights.unlabeled else sample[sample.labelled], reader)
        require_labelled(rows.labelled.sum())
        sample_weights = weighing.in_sample(sample.y)
        family, responsibilities = self._start(corpus, rows, sample_weights, surveyed)
        # Left wholly free, one class tends to swallow its neighbours.
        pull = weighing.total / corpus.n_labelled if self.class_shares == "estimated" else 0.0
        problem = MixtureProblem(family, pull * corpus.supervision.counts, stated)

        def on_corpus(mixture: Any) -> Expectations:
            return corpus.blocks.map(problem.expect_block, reader=reader, mixture=mixture, weights=weights).sum()

        mixture, found = self._converge(
            corpus,
            weighing,
            problem.maximise(*problem.statistics(rows.X, responsibilities * sample_weights.of(rows.y))),
            problem.maximise,
            lambda mixture: problem.expect(rows, mixture, sample_weights),
            on_corpus if weighing.is_missed_by(sample.y) else None,
        )
        found = replace(found, shares=np.exp(mixture.log_shares).sum(axis=1))
        if isinstance(reader, Terms) and reader.shares:
            found = replace(found, length=cast(MultinomialFamily, family).length)
        return Fit(None, MixtureModel(reader, mixture), found)

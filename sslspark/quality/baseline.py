"""What the given labels achieve alone: the yardstick for learning from unlabeled rows."""

from dataclasses import dataclass

import numpy as np

from sslspark.corpus import Corpus
from sslspark.graph.space import Space
from sslspark.methods.auto.fitting import fit_blend
from sslspark.methods.auto.sample import Sample
from sslspark.methods.base import Method
from sslspark.methods.fit import Fit
from sslspark.params import integer, param
from sslspark.scores import Scores


@dataclass(kw_only=True, eq=False, repr=False)
class LabelsAlone(Method):
    """The default method's supervised members, blended as it blends them: logistic and kernel regression, a forest."""

    n_folds: int = param(5, "folds on which the blend is chosen and tested", integer(2))

    def _learn(self, corpus: Corpus) -> Fit:
        space = Space.fit(corpus.without_labels(), "auto", "auto")
        model = fit_blend(corpus, Sample.draw(corpus, self.n_folds), space, None, None)
        no_graph = Scores.of(np.zeros((1, corpus.n_classes), np.float32))
        return Fit(corpus.blocks.map(lambda rows: model.fitted_scores(rows, no_graph[np.zeros(len(rows), int)])), None)

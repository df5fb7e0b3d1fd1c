"""Co-training."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sslspark.corpus import Corpus, Rows
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.methods.learners.wrapped import LEARNER_RULES
from sslspark.methods.pseudo_labelling.rounds import PseudoLabelling
from sslspark.methods.pseudo_labelling.views import resolve_views, views_param
from sslspark.params import Rule, declared, one_of, param


def _are_learners(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        any(rule.holds(each) for rule in LEARNER_RULES) for each in value.values()
    )


@declared
class CoTraining(PseudoLabelling):
    """Each view has a learner, which is refitted with the other views' surest predictions as pseudo-labels.

    >>> import numpy as np
    >>> X = np.array([[0.0, 1.0], [1.0, 0.0], [2.0, 2.0], [8.0, 9.0], [9.0, 7.0], [10.0, 8.0]])
    >>> CoTraining(views={"left": [0], "right": [1]}).fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    helps = "the features fall into views that each tell the class, and that err independently"
    reports = f"{PseudoLabelling.reports} views"

    views: Any = views_param()
    view_estimators: Any = param(
        None,
        "other learners than estimator, for some views",
        Rule("a mapping from a view's name to its learner", _are_learners),
        one_of(None),
    )

    def _views(self, corpus: Corpus, rows: Rows) -> tuple[list[tuple[Any, np.ndarray | None]], Diagnostics]:
        views, own = resolve_views(self.views, corpus, rows.X), self.view_estimators or {}
        for name in own.keys() - views.keys():
            raise InputError(f"view_estimators names {name!r}, but the views are {', '.join(map(repr, views))}")
        return [(own.get(name, self.estimator), columns) for name, columns in views.items()], Diagnostics(views=views)

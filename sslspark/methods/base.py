"""What every method declares, and what it must implement."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from sslspark.corpus import Corpus
from sslspark.decision.priors import stated_prior
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.graph.build import GraphSettings
from sslspark.methods.fit import Estimator
from sslspark.params import Rule, check_parameters, declared, integer, one_of, param
from sslspark.registry import method_class, require_task

ATTRIBUTES = {
    "classes_": "the labels, sorted",
    "transduction_": "each fitted row's label, or -1 without evidence",
    "confidence_": "the probability of that label",
    "label_distributions_": "each fitted row's probabilities",
    "seconds_": "the time of each stage",
}


@declared
class Method(Estimator):
    """A method declares its parameters with `param`, and implements `_learn`. The pipeline does the rest."""

    helps: ClassVar[str]
    reports: ClassVar[str] = ""  # the fields of `Diagnostics` that a fit may set
    distributed: ClassVar[bool] = True
    takes_graph: ClassVar[bool] = False
    takes_sequences: ClassVar[bool] = False
    reads_in_order: ClassVar[bool] = False  # as a stream, whose later rows may count for more
    weighs_evidence: ClassVar[bool] = False  # votes, class names, coarse labels and `other`

    random_state: Any = param(
        0,
        "the seed",
        integer(0),
        one_of(None),
        Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState)),
    )

    @classmethod
    def _attributes(cls) -> dict[str, str]:
        reported = {f"{one.name}_": one.metadata["meaning"] for one in fields(Diagnostics)}
        return ATTRIBUTES | {f"{name}_": reported[f"{name}_"] for name in cls.reports.split()}

    def _check(self, corpus: Corpus) -> None:
        """Refuse, before any long work, what `_learn` could not use."""
        check_parameters(self)
        corpus.supervision.require_classes()
        name = type(self).__name__
        if corpus.supervision.targets is not None and not self.takes_targets:
            require_task(name, corpus.supervision.task)
        if corpus.engine.distributed and not self.distributed:
            raise InputError(f"{name} runs on the local engine only")
        if corpus.graph is not None and not self.takes_graph:
            raise InputError(f"{name} learns from features, not from a given graph")
        stated_prior(vars(self).get("class_shares"), corpus)

    def _geometry(self, corpus: Corpus) -> GraphSettings | None:
        """The settings of the projection that `_learn` needs, if any."""
        return None

    @property
    def _connects(self) -> bool:
        """Whether it needs the neighbour graph of those settings too."""
        return self.takes_graph

    def _starts_on_a_sample(self, corpus: Corpus) -> bool:
        """Whether it asks for that graph only later, if at all, through the corpus's `connector`."""
        return False

    @property
    def _reads_text(self) -> bool:
        """Whether it takes raw strings in place of features."""
        return False

    @property
    def _intake(self) -> dict[str, Any]:
        """What it takes beyond plain features and trusted labels, as fields of `Inputs`."""
        sorts = not (self.takes_sequences or self.reads_in_order or self._names_rows)
        tasks = {
            "task": vars(self).get("task", "auto"),
            "only_classes": None if self.takes_targets else type(self).__name__,
        }
        return {"weighs": self.weighs_evidence, "blends": self.blends_inputs, "sorts": sorts, **tasks}

    @property
    def _names_rows(self) -> bool:
        """Whether its parameters hold row numbers, which in a sample would be those of other rows."""
        return False


def make_method(method: str | Method, params: dict[str, Any]) -> Method:
    """A new estimator with these parameters, by name or after the pattern of another."""
    if not isinstance(method, str | Method):
        raise InputError(f"the method must be a name or an sslspark estimator, such as TSVM(), not {method!r:.60}")
    estimator = method_class(method)() if isinstance(method, str) else clone(method)
    known = estimator.get_params()
    for key in params.keys() - known.keys():
        raise InputError(f"{type(estimator).__name__} has no parameter {key!r}; it has {', '.join(known)}")
    check_parameters(estimator.set_params(**params))
    return estimator

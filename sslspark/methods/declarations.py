"""Parameters and refusals that several families share."""

from typing import Any

from sslspark.corpus import Corpus
from sslspark.errors import InputError
from sslspark.graph.build import GraphSettings
from sslspark.params import declared, param, parameters


def as_for_graphs(name: str) -> Any:
    own = next(parameter for parameter in parameters(GraphSettings) if parameter.name == name)
    return param(own.default, own.meaning, *own.rules)


@declared
class ProjectionSettings:
    metric: str = as_for_graphs("metric")
    n_components: int | str | None = as_for_graphs("n_components")

    def _geometry(self, corpus: Corpus) -> GraphSettings | None:
        return GraphSettings(metric=self.metric, n_components=self.n_components)


def require_labelled(n_labelled: int) -> None:
    """Of the labelled rows, this many have features."""
    if n_labelled == 0:
        raise InputError("every labelled row is empty; label some rows that have features")


def require_pair(n_points: int) -> None:
    if n_points < 2:
        raise InputError("fewer than two rows have features to compare; the others are empty or all zero")

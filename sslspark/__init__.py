"""Semi-supervised learning, from a laptop to a Spark cluster."""

from importlib import import_module
from typing import Any

from sslspark.errors import InputError
from sslspark.methods import METHODS

__version__ = "0.2.0"

# Imported on first use, so that `sslspark --help` and Spark's workers load only what they need.
_HOMES = {
    "knn_graph": "sslspark.graph.knn",
    "cluster_kernel": "sslspark.methods.cluster.standalone",
    "label": "sslspark.workflows.frames",
    "load": "sslspark.saving",
    "laplacian_spectrum": "sslspark.graph.spectrum",
    "suggest": "sslspark.quality.suggestion",
    "LabelledKFold": "sslspark.quality.model_selection",
    "labelled_scorer": "sslspark.quality.model_selection",
    **{entry.class_name: entry.module for entry in METHODS.values()},
}
__all__ = ["InputError"]
__all__ += sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("spark", "theory"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'sslspark' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

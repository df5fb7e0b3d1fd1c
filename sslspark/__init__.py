"""Semi-supervised learning, from a laptop to a Spark cluster."""

from importlib import import_module
from typing import Any

from sslspark.errors import GateError, InputError
from sslspark.registry import CLASS_NAMES, method_class
from sslspark.version import __version__ as __version__

# Imported on first use, so that `sslspark --help` and Spark's workers load only what they need.
_NAMES = {
    "api.labelling": "fit label suggest_rows",
    "api.result": "Result",
    "api.predicting": "load predict embed",
    "api.auditing": "audit_sample audit",
    "api.comparing": "compare",
    "quality.suggestion": "suggest",
    "quality.model_selection": "LabelledKFold labelled_scorer",
    "graph.knn": "knn_graph",
    "graph.spectrum": "laplacian_spectrum",
    "methods.cluster.standalone": "cluster_kernel",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
_METHODS = {name: method for method, name in CLASS_NAMES.items()}

__all__ = ["GateError", "InputError"]
__all__ += sorted([*_HOMES, *_METHODS])


def __getattr__(name: str) -> Any:
    if name in ("spark", "theory"):
        return import_module(f"{__name__}.{name}")
    if name in _METHODS:
        return method_class(_METHODS[name])
    if name not in _HOMES:
        raise AttributeError(f"module 'sslspark' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Every method as a pyspark.ml Estimator, such as `AutoLabeler`, with its Model, such as `AutoLabelerModel`."""

from typing import Any

from sslspark.registry import CLASS_NAMES
from sslspark.spark.stages import LabelerModel, estimator_class, model_class
from sslspark.spark.validation import LabelledEvaluator, with_folds

# Made on first use, since each imports its method.
_STAGES = {
    name + suffix: (make, method)
    for method, name in CLASS_NAMES.items()
    for suffix, make in (("", estimator_class), ("Model", model_class))
}
__all__ = ["LabelledEvaluator", "load", "with_folds"]
__all__ += sorted(_STAGES)


def load(path: str) -> LabelerModel:
    """A saved model as its method's Model, whether an estimator, the command line or Spark ML saved it."""
    return LabelerModel.load(path)


def __getattr__(name: str) -> Any:
    if name not in _STAGES:
        raise AttributeError(f"module 'sslspark.spark' has no attribute {name!r}")
    make, method = _STAGES[name]
    return make(method)


def __dir__() -> list[str]:
    return __all__

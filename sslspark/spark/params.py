"""Spark ML's Params, derived from parameters that were declared with `param`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from pyspark.ml.param import Param, Params

from sslspark.errors import InputError
from sslspark.options import NONE, OPTIONS
from sslspark.params import Parameter, Rule, number, param

NAME = Rule("a name", lambda value: isinstance(value, str))
NAMES = Rule(
    "a list of names", lambda value: isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)
)
LABEL = Rule("a label", lambda value: isinstance(value, str | int | float))
LABELS = Rule("a list of labels", lambda value: isinstance(value, list | tuple) and all(map(LABEL.holds, value)))
RENAMED = {"random_state": "seed"}


def _option(name: str, *rules: Rule, **changes: Any) -> Parameter:
    """A keyword of `sslspark.fit`. Spark stores its Params, so they need rules."""
    return OPTIONS[name]._replace(rules=OPTIONS[name].rules or (*rules, NONE), **changes)


LABELLING = [_option("label_col", default="label")._replace(rules=(NAME,)), _option("unlabeled", LABEL, LABELS)]
# The columns that a fitted model can still be pointed at.
ROLES = [*LABELLING, _option("accept_labels"), _option("features_col", NAME, default="features")]
ROLES += [_option("sequence_col", NAME), _option("order_col", NAME)]
# Features that the fit makes from other columns, in place of featuresCol.
SOURCES = [_option("text_col", NAME, NAMES), _option("feature_cols", NAMES), _option("embed", NAME)]
SOURCES += [
    _option("views", Rule("a dict of lists", lambda value: isinstance(value, Mapping)))._replace(name="view_cols")
]
LISTING = Rule("a list or a dict", lambda value: isinstance(value, list | tuple | Mapping))
WEAK = [_option("weak_cols", NAME, NAMES), _option("rules", LISTING), _option("other", LABEL)]
READING = [_option("classes", LISTING), _option("keep_cols", NAMES), _option("decimal_mark"), _option("date_order")]


@dataclass(kw_only=True)
class OutputColumns:
    """An empty name leaves its column out."""

    prediction_col: str = param("prediction", "the given label, or else the model's", NAME)
    confidence_col: str = param("confidence", "0 to 1; 1 for a given label", NAME)
    lower_col: str = param("lower", "for a number, the lower limit of its interval", NAME)
    upper_col: str = param("upper", "and the upper one", NAME)
    label_source_col: str = param("label_source", "given, inferred or none", NAME)
    probability_col: str = param("probability", "a vector, in the order of the model's classes", NAME)
    model_prediction_col: str = param("model_prediction", "the model's own label, even where one is given", NAME)
    raw_prediction_col: str = param("", "the model's own probabilities, even where a label is given", NAME)
    min_confidence: float = param(0.0, "leave less confident rows without a label", number(0, 1, closed=True))


def spark_name(name: str) -> str:
    first, *rest = RENAMED.get(name, name).split("_")
    return first + "".join(map(str.capitalize, rest))


def attributes(declared: Iterable[Parameter], settable: bool = True) -> dict[str, Any]:
    """The class attributes for these parameters: each one's Param, getter and setter."""
    found: dict[str, Any] = {}
    for parameter in declared:
        name = spark_name(parameter.name)
        title, meaning = name[0].upper() + name[1:], f"{parameter.meaning} ({parameter.allowed})"
        found[name] = Param(Params._dummy(), name, meaning, partial(parameter.checked, shown=name))
        found[f"get{title}"] = _getter(name)
        if settable:
            found[f"set{title}"] = _setter(name)
    return found


class Declared(Params):
    """A stage whose class has the `attributes` of its `declared` parameters."""

    declared: ClassVar[list[Parameter]]

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self._setDefault(**{spark_name(parameter.name): parameter.default for parameter in self.declared})
        self._set(**values)

    def setParams(self, **values: Any) -> Self:
        return self._set(**values)

    def _set(self, **values: Any) -> Self:
        for name, value in values.items():
            if not self.hasParam(name):
                known = ", ".join(param.name for param in self.params)
                raise InputError(f"{type(self).__name__} has no parameter {name!r}; it has {known}")
            self.getParam(name).typeConverter(value)  # Spark would let None through unchecked
        return super()._set(**values)

    def _values(self, declared: Iterable[Parameter]) -> dict[str, Any]:
        """By their declared names."""
        return {parameter.name: self.getOrDefault(spark_name(parameter.name)) for parameter in declared}

    def _state(self) -> dict[str, Any]:
        return {"uid": self.uid, "params": {param.name: value for param, value in self._paramMap.items()}}

    def _restore(self, state: dict[str, Any]) -> Self:
        return self._resetUid(state["uid"])._set(**state["params"])


def _getter(name: str) -> Any:
    return lambda stage: stage.getOrDefault(name)


def _setter(name: str) -> Any:
    return lambda stage, value: stage._set(**{name: value})

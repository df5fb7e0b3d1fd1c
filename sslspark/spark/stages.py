"""The Estimator and the Model that every method's own pair derives from."""

from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from sslspark.data.columns import Columns
from sslspark.decision.predictions import Outputs
from sslspark.engine.session import engine_for
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.methods.base import make_method
from sslspark.params import Parameter, documented, parameters
from sslspark.persistence.model import TableModel
from sslspark.persistence.store import Folder
from sslspark.pipeline import label_tables
from sslspark.registry import CLASS_NAMES, method_class
from sslspark.spark.params import READING, ROLES, SOURCES, WEAK, OutputColumns, attributes, spark_name
from sslspark.spark.persistence import Stored
from sslspark.spark.transform import quoted, transformed
from sslspark.supervision.patterns import read_rules
from sslspark.supervision.taxonomy import Taxonomy
from sslspark.supervision.weak import WeakSources
from sslspark.table_corpus import Inputs

OUTPUTS = parameters(OutputColumns)


class LabelerModel(Stored, Model):
    """Labels the rows of a DataFrame or a stream, lazily. A label that a row already has is never changed."""

    method: ClassVar[str | None] = None

    def __init__(self, fitted: TableModel) -> None:
        roles = {part.name: getattr(fitted.columns, part.name, None) for part in ROLES}
        super().__init__()
        self._setDefault(featuresCol=None)
        self._setDefault(**{spark_name(name): value for name, value in roles.items() if value is not None})
        self._setDefault(**{spark_name(name): value for name, value in fitted.parameters.items()})
        self.fitted = fitted

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the probability vectors."""
        return self.fitted.classes.to_pylist()

    @property
    def numClasses(self) -> int:
        return len(self.fitted.classes)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return transformed(dataset, self._pointed(), OutputColumns(**self._values(OUTPUTS)))

    def _pointed(self) -> TableModel:
        return self.fitted.with_columns(**self._values(ROLES))

    def _save(self, folder: Folder, overwrite: bool) -> None:
        self._pointed().save(folder, overwrite, spark=self._state())

    @classmethod
    def _load(cls, content: dict[str, Any], folder: Folder) -> Any:
        fitted = TableModel.inside(content, folder)
        model = model_class(fitted.method)(fitted)
        if not isinstance(model, cls):
            raise InputError(f"{folder.name} holds {type(model).__name__}, not {cls.__name__}")
        return model._restore(content["spark"]) if "spark" in content else model


class Labeler(Stored, Estimator):
    method: ClassVar[str]

    def __init__(self, **values: Any) -> None:
        kind = method_class(self.method)
        if not kind.distributed:
            raise InputError(
                f"{kind.__name__} runs on the local engine only; fit sslspark.{kind.__name__} on a sample "
                "and save it, and sslspark.spark.load applies it on Spark"
            )
        super().__init__(**values)

    def _fit(self, dataset: DataFrame) -> LabelerModel:
        if dataset.isStreaming:
            raise InputError("a stream cannot be fitted; fit on a table, and transform the stream")
        method = make_method(self.method, self._values(_own_parameters(self.method)))
        intake = {name: method._intake[name] for name in ("blends", "task", "only_classes")}
        inputs = replace(self._inputs(method.weighs_evidence), raw_text=method._reads_text, **intake)
        columns = replace(inputs.resolve(dataset.columns), id_col=None)
        log = RunLog()
        with engine_for(dataset.sparkSession) as engine:
            tables = engine.from_frame(dataset.select(*map(quoted, columns.used)), [str(columns.label_col)])
            fitted = label_tables(tables, inputs, method, Outputs(output_prefix=f"{self.uid}_"), log).model
        log.raise_warnings()
        # It shares the estimator's uid, as Spark's own models do, so that one parameter map serves both.
        model = model_class(self.method)(fitted)._resetUid(self.uid)
        given = {param.name: value for param, value in self._paramMap.items() if model.hasParam(param.name)}
        return model._set(**given)

    def _inputs(self, weighs: bool) -> Inputs:
        roles, sources = self._values(ROLES), self._values(SOURCES)
        if any(sources.values()) and not self.isSet("featuresCol"):
            roles["features_col"] = None
        unlabeled, views = roles.pop("unlabeled"), sources.pop("view_cols")
        reading = self._values(READING)
        accept, classes, weak = roles.pop("accept_labels"), reading.pop("classes"), self._values(WEAK) if weighs else {}
        rules = () if weak.get("rules") is None else read_rules(weak["rules"])
        if not self.isSet("labelCol"):  # which a fit from weak sources may do without
            roles["label_col"] = None
        # The fit's own labels are dropped, so their names must not stand in the way of a feature's.
        columns = Columns(
            **roles, **sources, **reading, views=views, weak_cols=weak.get("weak_cols"), output_prefix=f"{self.uid}_"
        )
        said = WeakSources(None if classes is None else Taxonomy.of(classes), rules, weak.get("other"), unlabeled)
        return Inputs(columns, unlabeled=unlabeled, weak=said, weighs=weighs, accept_labels=accept)


@cache
def estimator_class(method: str) -> type[Labeler]:
    weak = WEAK * method_class(method).weighs_evidence
    return _derived(Labeler, method, "", [*ROLES, *SOURCES, *READING, *weak, *OUTPUTS, *_own_parameters(method)], [])


@cache
def model_class(method: str) -> type[LabelerModel]:
    return _derived(LabelerModel, method, "Model", [*ROLES, *OUTPUTS], _own_parameters(method))


def _own_parameters(method: str) -> list[Parameter]:
    return parameters(method_class(method))


def _derived(base: type, method: str, suffix: str, settable: list[Parameter], fixed: list[Parameter]) -> Any:
    doc = base.__doc__ or f"sslspark.{CLASS_NAMES[method]} for Spark ML. It helps when {method_class(method).helps}."
    doc = documented(doc, (one._replace(name=spark_name(one.name)) for one in settable))
    # Pipelines store the module's path, and import it when they load.
    namespace = {"__module__": "sslspark.spark", "__doc__": doc, "method": method, "declared": settable + fixed}
    own = attributes(settable) | attributes(fixed, settable=False)
    return type(CLASS_NAMES[method] + suffix, (base,), namespace | own)

"""The summary of a run, as plain values for a scheduler to read."""

import json
import math
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.diagnostics import Diagnostics
from sslspark.engine import Engine
from sslspark.errors import Failure, Status, without_credentials
from sslspark.io.frames import library_of
from sslspark.io.sheets import check_file, write_whole
from sslspark.log import RunLog, logger
from sslspark.options import Options
from sslspark.quality.assessment import Assessment, Counts
from sslspark.quality.estimate import Estimate, class_record
from sslspark.quality.limits import Check
from sslspark.quality.others import Others
from sslspark.quality.targets.account import TargetAccount
from sslspark.version import __version__

FORMAT = "sslspark-summary/1"
LIBRARIES = ("numpy", "scipy", "scikit-learn", "faiss-cpu", "pyarrow", "duckdb", "pyspark")


@dataclass
class Summary:
    """What is known about a run so far."""

    options: Options
    log: RunLog
    settings: dict[str, Any]
    parameters: dict[str, Any] = field(default_factory=dict)
    engine: Engine | None = None
    counts: Counts | None = None
    assessment: Assessment | None = None
    columns: dict[str, Any] | None = None
    encoder: dict[str, Any] | None = None
    targets: TargetAccount | None = None  # in place of those two, for tags or a number
    others: Others | None = None
    diagnostics: Diagnostics = Diagnostics()
    checks: list[Check] = field(default_factory=list)
    guarded_cells: int | None = None
    published: list[str] = field(default_factory=list)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @contextmanager
    def written(self) -> Iterator[None]:
        """To the file of the options, if they name one, however the enclosed run ends."""
        if not (name := self.options.summary):
            yield
            return
        check_file(name, (".json",), self.options.overwrite or _is_summary(Path(name)))
        # A driver that is killed must not leave an earlier run's success standing.
        self._write(None)
        try:
            yield
        except BaseException as error:
            try:
                self._write(*Failure.of(error)[:2])
            except OSError as second:  # the first error is the one to report
                logger.warning(f"sslspark: warning: cannot write {name}: {second}")
            raise
        self._write(Status.SUCCEEDED)

    def content(self, status: Status | None, error: str | None = None) -> dict[str, Any]:
        log, fit, assessment = self.log, self.diagnostics.values(), self.assessment
        spelt = self.options.spelt
        content = {
            "format": FORMAT,
            "status": "running" if status is None else status.name.lower(),
            "exit_code": status,
            "error": error and spelt(error),
            "started_at": self.started_at.isoformat(timespec="seconds"),
            "settings": self.settings,
            "parameters": self.parameters,
            "versions": _versions(),
            "engine": self.engine and {"name": self.engine.name, "cores": self.engine.cores},
            "task": self.counts and "classes",
            "counts": self.counts and _counts(self.counts),
            "estimated_accuracy": _accuracy(assessment.estimate) if assessment and assessment.estimate else None,
            "no_estimate": assessment and assessment.no_estimate and spelt(assessment.no_estimate),
            "columns": self.columns,
            "encoder": self.encoder if self.encoder and self.encoder["model"] else None,
            "sources": self.diagnostics.sources or [],
            "other": self.others and _others(self.others),
            "guarded_cells": self.guarded_cells,
            "fit": {name: value for name, value in fit.items() if name == "members" or np.isscalar(value)},
            "gate": [asdict(check) | {"finding": spelt(check.finding)} for check in self.checks],
            "stages": log.stored,
            "published": self.published,
            "seconds": {**log.seconds, "total": log.elapsed()},
            "warnings": [spelt(str(warning)) for warning in log.warnings],
        }
        if self.targets:
            record = self.targets.record(self.diagnostics.thresholds)
            content |= {name: spelt(value) if isinstance(value, str) else value for name, value in record.items()}
        return _strict(content)

    def _write(self, status: Status | None, error: str | None = None) -> None:
        text = json.dumps(self.content(status, error), indent=2, allow_nan=False)
        write_whole(text.encode() + b"\n", Path(self.options.summary))


def _counts(counts: Counts) -> dict[str, Any]:
    return {
        "rows": counts.rows,
        "given": counts.n_given,
        "inferred": counts.n_inferred,
        "without_label": counts.without_label,
        "below_min_confidence": counts.abstained,
        "only_parent": counts.coarse,
        "classes": [{"label": name, "given": n, "labelled": counts.labelled[name]} for name, n in counts.given.items()],
    }


def _others(others: Others) -> dict[str, Any]:
    groups = [{"rows": group.rows, "examples": group.examples, "terms": group.terms} for group in others.groups]
    return {"label": others.label, "rows": others.rows, "groups": groups}


def _accuracy(estimate: Estimate) -> dict[str, Any]:
    overall = {"value": estimate.accuracy, "interval": estimate.interval(), "rows": len(estimate)}
    return overall | {"from": estimate.origin} | class_record(estimate.guess, estimate.per_class())


def _is_summary(path: Path) -> bool:
    try:
        return json.loads(path.read_bytes())["format"] == FORMAT
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _versions() -> dict[str, str]:
    versions = {"sslspark": __version__, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    if pyspark := sys.modules.get("pyspark"):  # a cluster's own is on the path without being installed
        versions["pyspark"] = pyspark.__version__
    return versions


def _strict(value: Any) -> Any:
    """In JSON's own types, which have no NaN, and without credentials."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _strict(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if library_of(value) or isinstance(value, pa.Table):  # its text would show the user's rows
        return f"a {type(value).__name__}"
    return value if value is None or isinstance(value, int) else without_credentials(str(value))

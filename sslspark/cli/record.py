"""The JSON summary of a run, for a scheduler to read."""

import argparse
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
from typing import TYPE_CHECKING, Any

import numpy as np

from sslspark import __version__
from sslspark.errors import Failure, Status, without_credentials
from sslspark.journal import Journal
from sslspark.tables.sheets import check_file, write_whole

if TYPE_CHECKING:
    from sslspark.engine import Engine
    from sslspark.quality.assessment import Assessment
    from sslspark.quality.limits import Check

FORMAT = "sslspark-summary/1"
OWN_KEYS = ("columns", "guarded_cells")  # facts that are not about the fit
LIBRARIES = ("numpy", "scipy", "scikit-learn", "faiss-cpu", "pyarrow", "duckdb", "pyspark")


@dataclass
class Record:
    """What is known about a run so far."""

    arguments: argparse.Namespace
    journal: Journal = field(default_factory=Journal)
    parameters: dict[str, Any] = field(default_factory=dict)
    engine: "Engine | None" = None
    summary: dict[str, Any] | None = None
    checks: "list[Check]" = field(default_factory=list)
    published: list[str] = field(default_factory=list)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @contextmanager
    def written_to(self, name: str | None) -> Iterator[None]:
        """Write the summary however the enclosed run ends."""
        if not name:
            yield
            return
        check_file(name, (".json",), self.arguments.overwrite or _is_summary(Path(name)))
        # A driver that is killed must not leave an earlier run's success standing.
        self._write(name, None)
        try:
            yield
        except BaseException as error:
            status, cause, _ = Failure.of(error)
            try:
                self._write(name, status, cause)
            except OSError as second:  # the first error is the one to report
                print(f"sslspark: warning: cannot write {name}: {second}", file=sys.stderr)
            raise
        self._write(name, Status.SUCCEEDED)

    def _write(self, name: str, status: Status | None, error: str | None = None) -> None:
        journal, facts = self.journal, self.journal.facts
        settings = {key: value for key, value in vars(self.arguments).items() if key != "param"}
        content = {
            "format": FORMAT,
            "status": "running" if status is None else status.name.lower(),
            "exit_code": status,
            "error": error,
            "started_at": self.started_at.isoformat(timespec="seconds"),
            "settings": settings,
            "parameters": self.parameters,
            "versions": _versions(),
            "engine": self.engine and {"name": self.engine.name, "cores": self.engine.cores},
            "counts": self.summary and _counts(self.summary),
            "estimated_accuracy": self.summary and _accuracy(self.summary["assessment"]),
            "no_estimate": self.summary and self.summary["assessment"].no_estimate,
            **{key: facts.get(key) for key in OWN_KEYS},
            "fit": {key: facts[key] for key in facts if _is_of_the_fit(key, facts[key])},
            "gate": list(map(asdict, self.checks)),
            "stages": journal.stored,
            "published": self.published,
            "seconds": {**journal.seconds, "total": journal.elapsed()},
            "warnings": list(map(str, journal.warnings)),
        }
        write_whole(json.dumps(_strict(content), indent=2, allow_nan=False).encode() + b"\n", Path(name))


def _is_of_the_fit(key: str, fact: Any) -> bool:
    return key not in OWN_KEYS and (key == "members" or np.isscalar(fact))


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


def _counts(summary: dict[str, Any]) -> dict[str, Any]:
    given, predicted = summary["given"], summary["predicted"]
    return {
        "rows": summary["rows"],
        "given": sum(given.values()),
        "inferred": sum(predicted.values()) - sum(given.values()),
        "without_label": summary["without_label"],
        "below_min_confidence": summary["abstained"],
        "classes": [{"label": label, "given": given[label], "labelled": predicted[label]} for label in given],
    }


def _accuracy(assessment: "Assessment") -> dict[str, Any] | None:
    from sslspark.quality.estimate import class_record

    if not (estimate := assessment.estimate):
        return None
    return {
        "value": estimate.accuracy,
        "interval": estimate.interval(),
        "rows": len(estimate),
        "from": estimate.origin,
        **class_record(estimate.guess, estimate.per_class()),
    }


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
    return value if value is None or isinstance(value, int) else without_credentials(str(value))

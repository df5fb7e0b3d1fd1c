"""What a fit of tags or a number returns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.api.display import class_table, targets_text
from sslspark.api.result import Result
from sslspark.data.blocks import append_columns
from sslspark.data.columns import listed_columns
from sslspark.errors import InputError
from sslspark.io.frames import from_arrow
from sslspark.log import RunLog
from sslspark.quality.audit import OtherOutputError
from sslspark.quality.gate import Gate
from sslspark.quality.inferred import look_up
from sslspark.quality.limits import Check
from sslspark.quality.report import Report
from sslspark.quality.targets.account import TargetAccount, find_suspects
from sslspark.quality.targets.audit import TargetAudit
from sslspark.quality.targets.gate import check_targets
from sslspark.quality.targets.measures import Figure
from sslspark.supervision.tasks import TAGS


class TargetResult(Result):
    """For tags, `accuracy` is the share of rows whose whole set is right. A number has none; see `measures`."""

    def _assess(self) -> None:
        self._summary.targets = TargetAccount.of(self._labelled, self._summary.options.min_confidence)

    def __repr__(self) -> str:
        return targets_text(self._title, self._summary, self._account)

    @property
    def per_class(self) -> Any:
        measured = self._account.measured
        return from_arrow(class_table(measured.per_tag() if measured else []), self._workspace.table)

    @property
    def suspects(self) -> Any:
        found = find_suspects(self._account.held_out, self._account.tags)
        kind = pa.string() if self._account.task == TAGS else pa.float64()
        added = pa.table({name: pa.array([getattr(one, name) for one in found], kind) for name in ("label", "likely")})
        rows = look_up(self._source.blocks, np.array([one.number for one in found], np.int64), [])
        return from_arrow(append_columns(rows, added), self._workspace.table)

    def report(self, report_cols: Any = None, checked: Any = None) -> Report:
        from sslspark.quality.report import targets  # matplotlib is slow to import

        source, options = self._source, self._summary.options
        shown = listed_columns(source.schema.names, report_cols or [], "`report_cols`")
        with self._log.stage("report"), source.corpus.engine.scope():
            if checked is not None:
                audit = TargetAudit.of(self._account.task, self._rows, source.columns.id_col, options.output_prefix)
                try:
                    measured = audit.measured(self._workspace.small(checked))
                    self._summary.targets = replace(self._account, measured=measured)
                except OtherOutputError as error:
                    self._log.warn(f"the report leaves out the audit: {error}")
            return Report(
                targets.render(type(self._method).__name__, self._labelled, self._account, shown, options.spelt)
            )

    def explain(self, ids: Any) -> Any:
        raise InputError("`explain` is for classes, not for tags or a number")

    @property
    def _account(self) -> TargetAccount:
        assert self._summary.targets
        return self._summary.targets

    def _figures(self) -> dict[str, Figure]:
        return measured.figures() if (measured := self._account.measured) else {}

    def _held_out(self) -> Any:
        return self._account.held_out

    def _checks(self, gate: Gate, log: RunLog) -> list[Check]:
        return check_targets(gate, self._labelled, log)

"""What a run did: progress while it works, and timings and warnings when it ends."""

import logging
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

logger = logging.getLogger("sslspark")

SECONDS_BETWEEN_REPORTS = 3.0


@dataclass
class RunLog:
    seconds: dict[str, float] = field(default_factory=dict)
    warnings: list[Warning] = field(default_factory=list)
    stored: dict[str, str] = field(default_factory=dict)  # for each stage that is kept: reused, or why not
    _stages: list[str] = field(default_factory=list)
    _doing: str = ""
    _n_raised: int = 0
    _started_at: float = field(default_factory=time.perf_counter)
    _charged_at: float = 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Charge the enclosed time to `name`, less that of any stage inside it, and log progress meanwhile."""
        finished = threading.Event()
        if not self._stages and logger.isEnabledFor(logging.INFO):
            threading.Thread(target=self._report_until, args=(finished,), daemon=True).start()
        self._charge()
        self._stages.append(name)
        try:
            yield
        finally:
            finished.set()
            self._charge()
            self._stages.pop()

    def progress(self, doing: str) -> None:
        """Say what the current stage is doing, for the next progress line."""
        self._doing = doing

    def warn(self, message: str, category: type[Warning] = UserWarning) -> None:
        self.warnings.append(category(message))

    def raise_warnings(self) -> None:
        """Pass the run's warnings to Python's, on behalf of the public function that calls this."""
        for warning in self.warnings[self._n_raised :]:
            warnings.warn(warning, stacklevel=3)
        self._n_raised = len(self.warnings)

    def _charge(self) -> None:
        now = time.perf_counter()
        if self._stages:
            name = self._stages[-1]
            self.seconds[name] = self.seconds.get(name, 0.0) + now - self._charged_at
        self._charged_at, self._doing = now, ""

    def _report_until(self, finished: threading.Event) -> None:
        # Short stages stay quiet, and a long run reports ever less often.
        while not finished.wait(max(SECONDS_BETWEEN_REPORTS, self.elapsed() / 20)):
            logger.info("%5.0f s  %s", self.elapsed(), ": ".join(filter(None, [*self._stages[-1:], self._doing])))

    def elapsed(self) -> float:
        return time.perf_counter() - self._started_at

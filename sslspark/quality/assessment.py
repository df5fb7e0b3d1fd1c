"""What is known about the quality of a run's labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from sslspark.methods.held_out import HeldOut
from sslspark.quality.estimate import Estimate, Gain

TOO_FEW = "too few labels could be held out"
NOT_TRIED = "only the default method holds labels out, unless there is a --report"


@dataclass(frozen=True)
class Assessment:
    classes: Sequence[Any]
    members: dict[str, float]  # of a blend, with their weights
    reason: str | None  # for that blend
    held_out: HeldOut | None
    baseline: HeldOut | None  # from the given labels alone
    untested: str  # a clause on why there is no `held_out`, if there is none
    sampled: int | None = None  # rows that the folds learned from, if not all
    audit: Estimate | None = None

    @classmethod
    def of(cls, facts: dict[str, Any], classes: Sequence[Any]) -> Self:
        reason, held_out, baseline = map(facts.get, ("reason", "held_out", "baseline_held_out"))
        untested = TOO_FEW if "members" in facts else NOT_TRIED
        return cls(classes, facts.get("members", {}), reason, held_out, baseline, untested)

    @cached_property
    def estimate(self) -> Estimate | None:
        if self.audit or not self.held_out or not (estimate := Estimate.of(self.held_out, self.classes)):
            return self.audit
        origin = estimate.origin + " and from the choice of blend" * bool(self.members)
        if self.sampled:
            origin += f", on a sample of {self.sampled:,} rows"
        if others := len(self.held_out.y) - len(estimate):
            origin += f"; {others:,} more do not count, because {self.held_out.reason}"
        return replace(estimate, origin=origin)

    @property
    def obstacle(self) -> str:
        """A clause on why the given labels yield no figure about the corpus, where they yield none."""
        return (self.held_out and self.held_out.reason) or self.untested

    @property
    def no_estimate(self) -> str | None:
        """Why there is none, and how to get one."""
        if self.estimate:
            return None
        labelling = ", or label more rows at random" * (self.obstacle != NOT_TRIED)
        return f"{self.obstacle}; to get an estimate, check a sample with `sslspark audit`{labelling}"

    @property
    def gain(self) -> Gain | None:
        return Gain.of(self.held_out, self.baseline) if self.held_out and self.baseline else None

    @property
    def choice(self) -> str:
        ranked = sorted(self.members.items(), key=lambda member: -member[1])
        total = sum(self.members.values())
        return ", ".join(f"{name} {weight / total:.0%}" for name, weight in ranked if weight > total / 200)

    def lines(self, min_confidence: float) -> dict[str, str]:
        """For the closing summary."""
        lines = {"chose": self.choice, "because": self.reason}
        if estimate := self.estimate:
            lines |= {"accuracy": str(estimate), **estimate.caveats()}
            if min_confidence and (kept := estimate.above(min_confidence)):
                lines["kept"] = (
                    f"{kept.accuracy:.1%} ({kept.span()}), on the {len(kept):,} that reach {min_confidence:g}"
                )
        else:
            lines["accuracy"] = f"no estimate: {self.no_estimate}"
        if gain := self.gain:
            lines["gain"] = f"{gain} against a model of the labelled rows alone, on the held-out labels"
        return {name: text for name, text in lines.items() if text}

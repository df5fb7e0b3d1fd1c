"""Parameters, declared once as dataclass fields: a default, a meaning and the values allowed."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, cast, dataclass_transform

from sslspark.errors import InputError

T = TypeVar("T")


class Rule(NamedTuple):
    text: str
    holds: Callable[[Any], bool]


class Parameter(NamedTuple):
    name: str
    default: Any
    meaning: str
    rules: tuple[Rule, ...]
    metavar: str = ""  # what stands for its value on the command line

    @property
    def allowed(self) -> str:
        return " or ".join(rule.text for rule in self.rules)

    def checked(self, value: Any, shown: str = "") -> Any:
        if self.rules and not any(rule.holds(value) for rule in self.rules):
            raise InputError(f"{shown or self.name} must be {self.allowed}, not {value!r}")
        return value


def param(default: Any, meaning: str, *rules: Rule, metavar: str = "") -> Any:
    """Declare a parameter whose value must meet one of `rules`, if it has any."""
    return dataclasses.field(default=default, metadata={"meaning": meaning, "rules": rules, "metavar": metavar})


@dataclass_transform(kw_only_default=True, eq_default=False)
def declared(cls: type[T]) -> type[T]:
    """Makes a class's `param` fields its keywords. An estimator's docstring gets them, and its attributes."""
    cls = dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)
    if hasattr(cls, "_attributes"):
        cls.__doc__ = documented(cls.__doc__, parameters(cls)[::-1], cast(Any, cls)._attributes())
    return cls


def one_of(*choices: str | bool | None) -> Rule:
    return Rule(
        " or ".join(map(repr, choices)),
        lambda value: any(isinstance(value, type(choice)) and value == choice for choice in choices),
    )


def integer(least: int, most: float = math.inf) -> Rule:
    text = f"an integer from {least}" + f" to {most:,}" * (most < math.inf)
    return Rule(text, lambda value: _is(value, Integral) and least <= value <= most)


def number(low: float, high: float = math.inf, *, closed: bool = False) -> Rule:
    """A finite number between the bounds, which are themselves allowed if `closed`."""
    text = f"a number {'from' if closed else 'above'} {low:g}"
    if high < math.inf:
        text += f" {'to' if closed else 'and below'} {high:g}"
    return Rule(
        text,
        lambda value: (
            _is(value, Real) and math.isfinite(value) and (low < value < high or (closed and value in (low, high)))
        ),
    )


def parameters(owner: Any) -> list[Parameter]:
    """The parameters of a class, or of an instance, that was declared with `param`."""
    return [Parameter(f.name, f.default, **f.metadata) for f in dataclasses.fields(owner)]


def check_parameters(instance: Any) -> None:
    for parameter in parameters(instance):
        parameter.checked(getattr(instance, parameter.name))


def documented(doc: str | None, listed: Iterable[Parameter], attributes: Mapping[str, str] | None = None) -> str:
    """A docstring, with the sections Parameters and Attributes before its examples."""
    prose, prompt, examples = inspect.cleandoc(doc or "").partition(">>>")
    headed = {
        f"{one.name} : {one.allowed}{', ' * bool(one.rules)}default={one.default!r}": one.meaning for one in listed
    }
    sections = [prose.strip()]
    for title, entries in (("Parameters", headed), ("Attributes", attributes)):
        lines = [f"{head}\n    {text[0].upper()}{text[1:]}." for head, text in (entries or {}).items()]
        sections += ["\n".join([title, "-" * len(title), *lines])] * bool(lines)
    return "\n\n".join([*sections, *[f"Examples\n--------\n{prompt}{examples}"] * bool(prompt)])


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def as_list(value: Any) -> list[Any]:
    """A setting that may be given no, one or several times."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def require(rule: Rule, **arguments: Any) -> None:
    """Apply a rule to a function's arguments."""
    for name, value in arguments.items():
        if not rule.holds(value):
            raise InputError(f"{name} must be {rule.text}, not {value!r}")

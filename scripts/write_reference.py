"""Write docs/reference.md from the parsers, docstrings and parameters: `python scripts/write_reference.py`."""

import argparse
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import sslspark
from sslspark.cli import make_parser
from sslspark.methods.base import Method
from sslspark.params import Parameter, parameters
from sslspark.registry import CLASS_NAMES, METHODS, method_class

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
CLASSES = {name: method_class(name) for name in METHODS}
ESTIMATOR_CALLS = ("fit", "partial_fit", "fit_predict", "predict", "predict_proba", "decision_function", "save")
OPENING = """# Reference

<!-- Written by scripts/write_reference.py. Edit the source, and run that again. -->

[Commands](#commands) · [Functions](#functions) · [Methods](#methods) · [Shared parameters](#shared-parameters)"""

# One parameter, as each of the methods that take it declares it. Only the defaults differ.
Declarations = dict[str, Parameter]


def reference() -> str:
    return "\n\n".join(filter(None, [OPENING, *commands(), *functions(), *methods()])) + "\n"


def commands() -> Iterator[str]:
    yield "## Commands"
    of_label: set[tuple[str, str]] = set()
    # argparse has no public list of its arguments, and its own layout changes between versions of Python.
    for name, parser in make_parser()._actions[-1].choices.items():
        rows, repeated = [], []
        for group in parser._action_groups:
            own = []
            for action in group._group_actions[group is parser._optionals :]:  # less --help
                row = (f"`{spelling(action)}`", explanation(action))
                if row in of_label:
                    repeated.append(f"`{(action.option_strings or [action.metavar])[0]}`")
                else:
                    own.append(row)
            if own and group not in (parser._positionals, parser._optionals):
                rows.append((f"**{group.title}**", ""))
            rows += own
        yield f"### sslspark {name}"
        yield parser.description
        yield table(("argument", "meaning"), rows)
        if repeated:
            yield f"As for [`label`](#sslspark-label): {', '.join(repeated)}."
        if name == "label":
            of_label = set(rows)


def spelling(action: argparse.Action) -> str:
    if action.nargs == 0:
        return action.option_strings[0]
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    return " ".join([*action.option_strings, str(value)])


def explanation(action: argparse.Action) -> str:
    return (action.help or "") % {**vars(action), "choices": ", ".join(action.choices or ())}


def functions() -> Iterator[str]:
    yield "## Functions"
    estimators = tuple(CLASS_NAMES.values())
    for module in (sslspark, sslspark.spark, sslspark.theory):
        yield f"### {module.__name__}"
        yield prose(module)
        yield "\n".join(
            described(name, getattr(module, name))
            for name in sorted(module.__all__, key=str.lower)
            if not name.startswith(estimators)
        )


def described(name: str, thing: Any) -> str:
    """A list item. What another library defines is only named, since its wording changes with its version."""
    own = thing.__module__.startswith("sslspark")
    heading = name if isinstance(thing, type) and issubclass(thing, Exception) else name + arguments(thing)
    text = prose(thing) if own and not (thing.__doc__ or "").startswith(f"{name}(") else ""
    return f"- `{heading}`" + (f": {' '.join(text.split())}" if text else "")


def arguments(function: Any) -> str:
    declared = inspect.signature(function).parameters.values()
    bare = [argument.replace(annotation=argument.empty) for argument in declared if argument.name != "self"]
    return str(inspect.Signature(bare))


def methods() -> Iterator[str]:
    groups = parameter_groups()
    shared = sorted((users for users in groups if len(users) > 1), key=lambda users: -len(users))
    yield "## Methods"
    yield "Each is a scikit-learn classifier in `sslspark`. [Choosing a method](choosing.md) compares them. All have:"
    yield "\n".join(described(call, getattr(Method, call)) for call in ESTIMATOR_CALLS if hasattr(Method, call))
    for name, method in CLASSES.items():
        yield f"### {method.__name__}"
        yield f"`--method {name}`, {'locally or on Spark' if method.distributed else 'locally'}. {prose(method)}"
        yield "\n".join(own_calls(method))
        yield parameter_table(groups.get((name,), []))
        links = (
            f"[{', '.join(f'`{declared[name].name}`' for declared in groups[users])}](#group-{number})"
            for number, users in enumerate(shared, 1)
            if name in users
        )
        yield f"Shared parameters: {'; '.join(links)}."
    yield "## Shared parameters"
    for number, users in enumerate(shared, 1):
        yield f"### Group {number}"
        yield "For every method." if len(users) == len(CLASSES) else f"For {', '.join(f'`{user}`' for user in users)}."
        yield parameter_table(groups[users])


def own_calls(method: type[Method]) -> Iterator[str]:
    """Those that the method adds, or that take other arguments than usual."""
    for call in ESTIMATOR_CALLS:
        own, usual = getattr(method, call, None), getattr(Method, call, None)
        if own and (usual is None or arguments(own) != arguments(usual)):
            yield described(call, own)


def parameter_groups() -> dict[tuple[str, ...], list[Declarations]]:
    """The parameters that each set of methods, and no other method, takes."""
    alike: dict[tuple[str, str, str], Declarations] = defaultdict(dict)
    for name, method in CLASSES.items():
        for parameter in parameters(method):
            alike[parameter.name, parameter.meaning, parameter.allowed][name] = parameter
    groups = defaultdict(list)
    for declared in alike.values():
        groups[tuple(declared)].append(declared)
    return dict(groups)


def parameter_table(group: list[Declarations]) -> str:
    rows = []
    for declared in group:
        users = defaultdict(list)
        for name, parameter in declared.items():
            users[f"`{parameter.default!r}`"].append(name)
        usual, *others = sorted(users, key=lambda default: -len(users[default]))
        defaults = "; ".join([usual, *(f"{default} for {', '.join(users[default])}" for default in others)])
        rows.append((f"`{parameter.name}`", defaults, parameter.meaning, parameter.allowed))
    return table(("parameter", "default", "meaning", "takes"), rows)


def prose(thing: Any) -> str:
    """The docstring, without its examples or the parameters, which have tables of their own."""
    return re.split(r">>>|\nParameters\n-|\nAttributes\n-", inspect.cleandoc(thing.__doc__ or ""))[0].strip()


def table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    head, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body]) if body else ""


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

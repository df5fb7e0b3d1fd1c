"""Flags, made from the keywords that `sslspark.options` declares, and job files."""

import argparse
import ast
import json
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

from sslspark.errors import InputError
from sslspark.options import OPTIONS, as_flags, flag_of, keywords_of
from sslspark.params import as_list
from sslspark.registry import DEFAULT_METHOD, METHODS

REPEATABLE = ("labels", "unlabeled", "views")
METHOD_HELP = "%(choices)s (default: %(default)s)"
PARAM_HELP = "a parameter of the method, as `sslspark methods` lists them"
# A class's name may hold commas and equals signs, so it reaches up to the first share that ends an item.
CLASS_LIMIT = re.compile(r"(?:(.+?)=)??\s*(\d*\.?\d+)\s*(?:,|$)")


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class Repeatable(argparse.Action):
    """Stores a flag's value, or a list if the flag is given several times."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = as_list(getattr(namespace, self.dest))
        setattr(namespace, self.dest, [*earlier, values] if earlier else values)


def add_flags(parser: argparse.ArgumentParser, sections: Mapping[str, str]) -> None:
    types: dict[str, Any] = {"N": int, "P": float, "RATE": float, "X": float}
    for title, names in sections.items():
        group = parser.add_argument_group(title)
        if title == "method":
            group.add_argument("--method", choices=METHODS, default=DEFAULT_METHOD, metavar="NAME", help=METHOD_HELP)
            group.add_argument(
                "--param", type=_setting, action="append", default=[], metavar="KEY=VALUE", help=PARAM_HELP
            )
        for name, default, meaning, _, metavar in map(OPTIONS.__getitem__, names.split()):
            how = {"metavar": metavar, "type": types.get(metavar), "default": default}
            if name in REPEATABLE:
                how, meaning = how | {"action": "append" if name == "views" else Repeatable}, f"{meaning}; repeatable"
            elif "CLASS" in metavar:
                how |= {"type": _class_shares, "action": "extend"}
            shown = as_flags(meaning).replace("%", "%%") + " (default: %(default)s)" * bool(default)
            group.add_argument(flag_of(name), dest=name, help=shown, **how if metavar else {"action": "store_true"})


def keywords_from(arguments: argparse.Namespace, verb: str) -> dict[str, Any]:
    """For the verb's Python function."""
    keywords = {name: getattr(arguments, name) for name in keywords_of(verb)}
    keywords |= {name: dict(keywords[name]) for name in ("min_precision", "min_recall") if keywords.get(name)}
    if "method" in arguments:
        # Apart from the keywords, since a method's parameter may have the name of one.
        keywords |= {"method": arguments.method, "params": dict(arguments.param)}
    return keywords | {"command_line": {name: value for name, value in vars(arguments).items() if name != "param"}}


def with_job_file(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Parse, reading --config's keys as flags that come before the typed ones."""
    arguments = parser.parse_args(argv)
    if not (path := getattr(arguments, "config", None)):
        return arguments
    try:
        with open(path, "rb") as file:
            settings = tomllib.load(file)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the job file {path}: {error}") from error
    source, params = settings.pop("input", None), settings.pop("params", {})
    views = settings.pop("views", {}) if "views" in arguments else {}
    if not (isinstance(params, dict) and isinstance(views, dict)):
        raise InputError(f"in {path}, params and views must be tables")
    flags = [f"--param={key}={value}" for key, value in params.items()]
    if not getattr(arguments, "views", None):  # typed views replace the file's
        flags += [f"--view={name}={_listed(columns)}" for name, columns in views.items()]
    for key, value in settings.items():
        if key.replace("-", "_") not in vars(arguments).keys() - {"command", "config", "param"}:
            raise InputError(f"{path} has the unknown setting {key!r}")
        flag = "--" + key.replace("_", "-")
        if isinstance(value, dict):
            raise InputError(f"in {path}, {key} takes a value, not a table")
        if isinstance(value, bool) and isinstance(getattr(arguments, key.replace("-", "_")), bool):
            flags += [flag] * value
        elif key in REPEATABLE:  # typed ones replace the file's
            flags += [f"{flag}={part}" for part in as_list(value) if getattr(arguments, key) is None]
        else:
            flags.append(f"{flag}={_listed(value)}")
    arguments = parser.parse_args([argv[0], *flags, *argv[1:]])
    arguments.input = arguments.input or (source and str(source))
    return arguments


def _listed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    for parse in (int, float, json.loads, ast.literal_eval):  # `sslspark methods` shows values as Python spells them
        with suppress(ValueError, SyntaxError, TypeError):
            return key, parse(value)
    return key, {"none": None, "true": True, "false": False}.get(value.lower(), value)


def _class_shares(text: str) -> list[tuple[str | None, float]]:
    if not text or CLASS_LIMIT.sub("", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a share or CLASS=SHARE, such as 0.5 or fraud=0.8")
    return [(label or None, float(share)) for label, share in CLASS_LIMIT.findall(text)]

"""Arguments that several commands share, and job files."""

import argparse
import ast
import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NoReturn

from sslspark.errors import InputError
from sslspark.methods import DEFAULT_METHOD, METHODS, make_method
from sslspark.vetting.labels import as_list

if TYPE_CHECKING:
    from sslspark.engine import Engine
    from sslspark.methods.base import Method

REPEATABLE = ("labels", "unlabeled")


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


def add_label_arguments(group: "argparse._ArgumentGroup") -> None:
    group.add_argument(
        "--unlabeled", action=Repeatable, metavar="VALUE", help="a label that means unlabeled, such as -1; repeatable"
    )
    group.add_argument("--accept-labels", action="store_true", help="labels that look like mistakes are meant")


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("engine")
    group.add_argument(
        "--engine",
        choices=["auto", "local", "spark"],
        default="auto",
        help="auto is Spark under spark-submit, with --master, for a URL or table, or if memory is short; else local",
    )
    group.add_argument("--master", metavar="URL", help="a Spark master, or sc://HOST for Spark Connect")
    group.add_argument("--partitions", type=_positive, metavar="N", help="blocks of rows (default: from the data)")


def add_prediction_arguments(group: "argparse._ArgumentGroup") -> None:
    group.add_argument("--probabilities", action="store_true", help="add a probability column for each class")
    group.add_argument("--output-prefix", default="", metavar="TEXT", help="put before the new columns' names")
    group.add_argument(
        "--min-confidence", type=float, default=0.0, metavar="P", help="leave less confident rows without a label"
    )


def add_method_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("method")
    group.add_argument(
        "--method",
        choices=METHODS,
        default=DEFAULT_METHOD,
        metavar="NAME",
        help="%(choices)s (default: %(default)s)",
    )
    group.add_argument(
        "--param",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a parameter of the method, as `sslspark methods` lists them",
    )
    group.add_argument("--seed", type=int, default=0, help="the same seed and input give the same labels")


def chosen_method(arguments: argparse.Namespace) -> "Method":
    return make_method(arguments.method, {"random_state": arguments.seed, **dict(arguments.param)})


def require_output(arguments: argparse.Namespace) -> None:
    if not arguments.output:
        raise InputError("give --output, as an argument or in the job file")


def is_undecided(arguments: argparse.Namespace) -> bool:
    """Whether the choice of engine is left to the data."""
    return arguments.engine == "auto" and not arguments.master and "PYSPARK_GATEWAY_PORT" not in os.environ


@contextmanager
def chosen_engine(arguments: argparse.Namespace, needs_spark: bool = False) -> "Iterator[Engine]":
    if arguments.engine == "local" and arguments.master:
        raise InputError("--master names a Spark cluster, but --engine is local")
    if arguments.engine == "local" or (is_undecided(arguments) and not needs_spark):
        from sslspark.engine import LocalEngine

        with LocalEngine(arguments.partitions) as local:
            yield local
        return
    if not find_spec("pyspark"):
        raise InputError("the Spark engine needs pyspark; install sslspark with its [spark] extra")
    from sslspark.engine.session import engine_for, spark_session

    with spark_session(arguments.master) as session, engine_for(session, arguments.partitions) as engine:
        yield engine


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


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    for parse in (int, float, json.loads, ast.literal_eval):  # `sslspark methods` shows values as Python spells them
        with suppress(ValueError, SyntaxError, TypeError):
            return key, parse(value)
    return key, {"none": None, "true": True, "false": False}.get(value.lower(), value)

"""Gives a function the keywords that `sslspark.options` declares for its verb."""

import inspect
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from typing import Any

from sslspark.errors import GateError, InputError
from sslspark.log import RunLog
from sslspark.methods.base import Method, make_method
from sslspark.options import OPTIONS, Options, keywords_of
from sslspark.params import documented


def takes(verb: str, *positional: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The function gets them as `options`, beside the run's `log`. The `positional` ones may follow its own."""
    declared = [OPTIONS[name] for name in dict.fromkeys([*positional, *keywords_of(verb)])]

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        own = [one for one in inspect.signature(function).parameters.values() if one.name not in ("options", "log")]
        kinds = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        added = [inspect.Parameter(one.name, kinds[one.name in positional], default=one.default) for one in declared]
        own = [one.replace(kind=one.VAR_KEYWORD, default=one.empty) if one.name == "params" else one for one in own]
        signature = inspect.Signature(sorted([*own, *added], key=lambda one: one.kind))

        @wraps(function)
        def call(*arguments: Any, command_line: Any = None, **keywords: Any) -> Any:
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            given, log = bound.arguments, RunLog()
            values = {one.name: one.checked(given.pop(one.name), f"`{one.name}`") for one in declared}
            try:
                result = function(**given, options=Options(**values, command_line=command_line), log=log)
            except GateError:
                log.raise_warnings()
                raise
            log.raise_warnings()
            return result

        vars(call).update(__signature__=signature)
        call.__doc__ = documented(function.__doc__, declared)
        return call

    return decorate


def chosen_method(method: str | Method, params: dict[str, Any], options: Options) -> Method:
    """What is no keyword of the function is a parameter of the method, as is all in a dictionary `params`."""
    params = params.pop("params", {}) | params
    for name in params.keys() - make_method(method, {}).get_params().keys():
        for close in get_close_matches(name, OPTIONS.keys() - {name}, 1, 0.75):
            raise InputError(f"there is no keyword or parameter {name!r}; did you mean `{close}`?")
    seed = {"random_state": options.seed} if isinstance(method, str) or options.seed != 0 else {}
    said = {name: value for name in ("task", "coverage") if (value := getattr(options, name)) != OPTIONS[name].default}
    estimator = make_method(method, seed | params)
    return estimator.set_params(**said) if estimator.takes_targets else estimator

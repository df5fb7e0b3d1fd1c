"""What a person wrote under `correct` in an audit sheet."""

from typing import Any

from sslspark.errors import InputError

ANSWERS = {
    **dict.fromkeys(["y", "yes", "true", "1"], True),
    **dict.fromkeys(["n", "no", "false", "0"], False),
}


def read_answer(identity: Any, correct: Any) -> bool:
    """Whether the prediction for the row `identity` was confirmed."""
    if (answer := ANSWERS.get(spelling(correct))) is None:
        raise InputError(f"row {identity!r} has {correct!r} under `correct`; write yes or no")
    return answer


def spelling(value: Any) -> str:
    """The same for 1, 1.0 and "1", and for True and "TRUE". No two classes may differ by so little."""
    return str(value).strip().casefold().removesuffix(".0")

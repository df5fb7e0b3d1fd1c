"""The sub-commands. Each calls its Python function and prints; its docstring is the help."""

import argparse
import textwrap
from typing import Any, cast

import sslspark
from sslspark.cli.arguments import keywords_from
from sslspark.errors import GateError, InputError, without_credentials
from sslspark.options import as_flags
from sslspark.params import as_list, parameters
from sslspark.registry import METHODS, method_class

SUSPECTS_SHOWN = 10
LABELS_PER_CLASS = 5


def label(arguments: argparse.Namespace) -> None:
    """Label every row of a table that has few labels."""
    try:
        run = sslspark.fit(arguments.input, **keywords_from(arguments, "label"))
    except GateError as error:
        with error.result:  # the counts help most when the gate fails
            _print(error.result)
        raise
    with run:
        _print(run, f"wrote {' and '.join(run.summary['published'])}")


def predict(arguments: argparse.Namespace) -> None:
    """Label new rows with a saved model."""
    from sslspark.api.display import guarded_note  # slow to import

    counts, n_guarded = sslspark.predict(arguments.model, arguments.input, **keywords_from(arguments, "predict"))
    _print(
        f"wrote {without_credentials(arguments.output)}, with {counts.total():,} rows: {counts['given']:,} given, "
        f"{counts['inferred']:,} inferred, {counts['none']:,} without a label",
        n_guarded and f"guarded {guarded_note(n_guarded)}",
    )


def suggest(arguments: argparse.Namespace) -> None:
    """Choose the rows most worth labelling, as a file to fill in and pass back with --labels."""
    sheet = sslspark.suggest_rows(arguments.input, **keywords_from(arguments, "suggest"))
    files = as_list(arguments.labels)
    cells = zip(*(sheet[name].to_pylist() for name in (0, "note", "picked")), strict=True)
    notes = [f"  {identity!r}: {note}" for identity, note, picked in cells if note and not picked]
    _print(
        f"wrote {arguments.output}: {len(sheet['picked'].drop_null()):,} rows to label, the most useful first",
        notes and f"given labels that look wrong, listed after them: {len(notes):,}",
        *notes[:SUSPECTS_SHOWN],
        files and f"It also holds the labels of {' and '.join(files)}, so it is all that you need.",
        f"Fill in `label`, then pass --labels {arguments.output} to `sslspark label` or `sslspark suggest`.",
    )


def audit(arguments: argparse.Namespace) -> None:
    """Draw a sample of inferred labels for a person to check; then, from the checked file, bound the error."""
    if bool(arguments.output) == bool(arguments.checked):
        raise InputError("give either --output, to draw a sample, or --checked, to read one that was checked")
    if arguments.checked:
        _print(sslspark.audit(arguments.input, **keywords_from(arguments, "audit")))
        return
    sheet = sslspark.audit_sample(arguments.input, **keywords_from(arguments, "audit_sample"))
    _print(
        f"wrote {arguments.output}: {len(sheet):,} random rows of those that were inferred",
        "draw_weight" in sheet.column_names
        and "Rare classes were drawn more often. Keep the column `draw_weight`, which allows for that.",
        "From the top, put yes or no under `correct`, or the right label under `label`."
        if "correct" in sheet.column_names
        else "From the top, put the true number under `label`.",
        f"Then run this command with --checked {arguments.output} in place of --output.",
    )


def compare(arguments: argparse.Namespace) -> None:
    """Try methods side by side on held-out given labels."""
    from sslspark.api.comparing import rank  # slow to import

    _print(rank(arguments.input, **keywords_from(arguments, "compare")))


def embed(arguments: argparse.Namespace) -> None:
    """Add a `features` column of vectors to a table, so that later runs need not compute them."""
    count = sslspark.embed(arguments.input, **keywords_from(arguments, "embed"))
    print(f"wrote {arguments.output}, with {count:,} features in the column '{arguments.output_prefix}features'")


def methods(arguments: argparse.Namespace) -> None:
    """List the methods: when each helps, its engines and its parameters."""

    def show(heading: str, text: str) -> None:
        indents = {"initial_indent": f"  {heading:12}", "subsequent_indent": " " * 14}
        print(textwrap.fill(text, 100, break_on_hyphens=False, **cast(Any, indents)))

    for name in [arguments.name] if arguments.name else METHODS:
        method = method_class(name)
        print(f"{name} (sslspark.{method.__name__})")
        show("helps when", method.helps)
        show("engines", "local, spark" if method.distributed else "local")
        if not arguments.name:
            show("parameters", ", ".join(f"{one.name}={one.default}" for one in parameters(method)[::-1]))
        for parameter in parameters(method)[::-1] if arguments.name else ():
            print(f"  {parameter.name}={parameter.default}")
            show("", f"{parameter.meaning}. Takes {parameter.allowed}.")
    if not arguments.name:
        print("\n`sslspark methods NAME` explains a method's parameters.")


def demo(arguments: argparse.Namespace) -> None:
    """Label scikit-learn's handwritten digits from five labels a class."""
    import numpy as np
    import pyarrow as pa
    from sklearn.datasets import load_digits

    from sslspark.methods.auto.labeler import LabelsAlone

    X, truth = load_digits(return_X_y=True)
    X, rng, hidden = X / X.max(), np.random.default_rng(arguments.seed), np.ones(len(truth), bool)
    for digit in np.unique(truth):
        hidden[rng.choice(np.flatnonzero(truth == digit), LABELS_PER_CLASS, replace=False)] = False
    table = pa.table({"features": list(X), "label": pa.array(truth, mask=hidden)})
    with sslspark.fit(table, **keywords_from(arguments, "demo")) as run:
        predictions = run.table["prediction"].to_numpy()
    baseline = LabelsAlone(random_state=arguments.seed).fit(X, np.where(hidden, -1, truth)).transduction_
    _print(run, f"accuracy on the {hidden.sum():,} digits whose labels were hidden")
    print(f"  {(predictions == truth)[hidden].mean():6.1%}  sslspark")
    print(f"  {(baseline == truth)[hidden].mean():6.1%}  a model of the labelled rows alone")


def _print(*lines: Any) -> None:
    """Those that are not empty."""
    print(as_flags("\n".join(map(str, filter(None, lines)))))

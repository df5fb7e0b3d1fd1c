"""Imports go one way."""

import ast
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "sslspark"
# Each may import only those before it. Imports for annotations do not count.
LAYERS = [
    *("errors", "access", "arrays", "intervals", "params", "journal", "engine", "corpus", "scores", "shares"),
    *(
        "vetting",
        "solvers",
        "graph",
        "methods",
        "theory",
        "tables",
        "saving",
        "stages",
        "quality",
        "workflows",
        "spark",
        "cli",
    ),
    "__main__",
]
UPWARD = {("methods/base.py", "sslspark.saving.estimators")}  # `estimator.save` is a method, as users expect
ALGORITHMS = ("solvers", "graph", "methods", "theory", "quality")


def imported(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield node.module
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


IMPORTS = {
    (file.relative_to(SOURCE).as_posix(), module)
    for file in SOURCE.rglob("*.py")
    if file != SOURCE / "__init__.py"
    for module in imported(ast.parse(file.read_text()))
}


def layer_of(file):
    return file.split("/")[0].removesuffix(".py")


def test_no_module_imports_a_later_layer():
    own = {(file, module) for file, module in IMPORTS if module.startswith("sslspark.")}
    upward = {pair for pair in own if LAYERS.index(pair[1].split(".")[1]) > LAYERS.index(layer_of(pair[0]))}
    assert upward == UPWARD


def test_algorithms_never_import_pyspark():
    assert [pair for pair in IMPORTS if layer_of(pair[0]) in ALGORITHMS and pair[1].startswith("pyspark")] == []

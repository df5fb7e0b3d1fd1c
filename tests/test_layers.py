"""Imports go one way, counting those inside functions and those for annotations."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "sslspark"
# Each may import only those before it.
LAYERS = """
    version errors access arrays intervals params registry options log engine scores data solvers io
    supervision features graph corpus validation diagnostics decision table_corpus persistence pipeline methods
    theory quality api spark cli __main__
""".split()  # noqa: SIM905
ALGORITHMS = ("solvers", "graph", "decision", "pipeline", "methods", "theory", "quality")
FILES = {
    ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in SOURCE.rglob("*.py")
}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (name if name in FILES else node.module for name in names)


IMPORTS = {module: set(imported(file)) for module, file in FILES.items()}


def layer_of(module):
    return module.split(".")[1]


def test_there_is_no_circle_of_imports():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) >= len(FILES)  # it raises CycleError on one


def test_no_module_imports_a_later_layer():
    pairs = [
        (module, other)
        for module in FILES
        for other in IMPORTS[module] & FILES.keys()
        if "sslspark" not in (module, other)
    ]
    assert [pair for pair in pairs if LAYERS.index(layer_of(pair[1])) > LAYERS.index(layer_of(pair[0]))] == []


def test_only_the_command_line_imports_the_package_itself():
    assert {layer_of(module) for module in FILES if "sslspark" in IMPORTS[module]} == {"cli"}


def test_algorithms_never_import_pyspark():
    users = [module for module in FILES if any(other.startswith("pyspark") for other in IMPORTS[module])]
    assert [module for module in users if layer_of(module) in ALGORITHMS] == []

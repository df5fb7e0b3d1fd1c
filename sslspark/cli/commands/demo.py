"""Label scikit-learn's handwritten digits from five labels a class."""

import argparse

from sslspark.cli.arguments import add_engine_arguments, add_method_arguments, chosen_engine, chosen_method
from sslspark.cli.summary import print_summary
from sslspark.journal import Journal

LABELS_PER_CLASS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_method_arguments(parser)
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np
    import pyarrow as pa
    from sklearn.datasets import load_digits

    from sslspark.quality.baseline import LabelsAlone
    from sslspark.workflows.frames import split_table
    from sslspark.workflows.labelling import Job, label_tables

    method, journal = chosen_method(arguments), Journal()
    X, truth = load_digits(return_X_y=True)
    X, rng = X / X.max(), np.random.default_rng(arguments.seed)
    hidden = np.ones(len(truth), bool)
    for digit in np.unique(truth):
        hidden[rng.choice(np.flatnonzero(truth == digit), LABELS_PER_CLASS, replace=False)] = False
    table = pa.table({"features": list(X), "label": pa.array(truth, mask=hidden)})

    with chosen_engine(arguments) as engine:
        labelled = label_tables(split_table(engine, table), Job(method), journal)
        predictions = pa.concat_tables(labelled.added.collect())["prediction"].to_numpy()
    baseline = LabelsAlone(random_state=arguments.seed).fit(X, np.where(hidden, -1, truth)).transduction_

    print_summary(f"{arguments.method} on the {engine.name} engine", labelled.summary, journal)
    print(f"accuracy on the {hidden.sum():,} digits whose labels were hidden")
    print(f"  {(predictions == truth)[hidden].mean():6.1%}  sslspark")
    print(f"  {(baseline == truth)[hidden].mean():6.1%}  a model of the labelled rows alone")

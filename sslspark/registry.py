"""The methods, by their `method` name. They are imported on first use, so that listing them is quick."""

from importlib import import_module
from typing import Any

from sslspark.errors import InputError

DEFAULT_METHOD = "auto"
# Each one's module under sslspark.methods, and its class.
METHODS = {
    "auto": "auto.labeler.AutoLabeler",
    "spreading": "propagation.spreading.LabelSpreading",
    "harmonic": "propagation.harmonic.LabelPropagation",
    "poisson": "propagation.poisson.PoissonLearning",
    "mincut": "propagation.mincut.MinCut",
    "eigenmaps": "manifold.eigenmaps.LaplacianEigenmaps",
    "manifold": "manifold.regularization.ManifoldRegularization",
    "multi-manifold": "manifold.multi.MultiManifold",
    "anchor-graph": "cluster.anchor_graph.AnchorGraph",
    "cluster-kernel": "cluster.svc.ClusterKernelSVC",
    "cluster-then-label": "cluster.then_label.ClusterThenLabel",
    "constrained-kmeans": "cluster.constrained.ConstrainedKMeans",
    "tsvm": "margin.tsvm.TSVM",
    "entropy": "margin.entropy.EntropyRegularizedLogistic",
    "self-training": "pseudo_labelling.self_training.SelfTraining",
    "propagating-1nn": "pseudo_labelling.propagating.Propagating1NN",
    "co-training": "pseudo_labelling.co_training.CoTraining",
    "multiview": "pseudo_labelling.multiview.MultiviewClassifier",
    "gaussian-mixture": "generative.gaussian_mixture.GaussianMixtureEM",
    "naive-bayes": "generative.naive_bayes.NaiveBayesEM",
    "hmm": "generative.hmm.HiddenMarkovEM",
    "online-manifold": "online.manifold.OnlineManifoldRegularization",
    "online-network": "online.network.OnlineNetwork",
}
# Those that also take tags and numbers.
TASK_METHODS = ("auto", "spreading", "harmonic", "poisson", "anchor-graph", "manifold")
CLASS_NAMES = {method: path.rpartition(".")[2] for method, path in METHODS.items()}


def method_class(method: str) -> Any:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    return getattr(import_module(f"sslspark.methods.{METHODS[method].rpartition('.')[0]}"), CLASS_NAMES[method])


def require_task(only_classes: str | None, task: str) -> None:
    """Refuse tags or a number for a method of this name, which takes only classes."""
    if only_classes:
        wanted = "several tags for a row" if task == "tags" else "a number"
        raise InputError(f"{only_classes} gives each row one class, not {wanted}; use {', '.join(TASK_METHODS)}")

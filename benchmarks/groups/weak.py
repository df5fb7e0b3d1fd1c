"""Learning from rules, class names, guesses and coarse labels; rows of no class; and wrong labels."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.svm import OneClassSVM

import sslspark
from benchmarks.data import TRIALS, Data, accuracy, as_table, at_random, keep_labels, per_class
from benchmarks.measure import print_header, print_row, timed
from benchmarks.texts import embedded_fit, text_set
from sslspark import AutoLabeler
from sslspark.arrays import unit_length
from sslspark.features.embedding import ENGLISH, MULTILINGUAL
from sslspark.features.encoder import Encoder
from sslspark.quality.suspects import find_suspects

TEXTS = ["banking77", "stackoverflow", "trec", "20newsgroups", "reuters_r8"]
OTHERS = ["text/clinc150", "banking77", "stackoverflow", "usps", "20newsgroups", "reuters_r8"]
CONFIDENT = 0.9


def rules(data: Data) -> None:
    """accuracy from published rules alone; the peers' labels teach a logistic regression on the same embedding"""
    from snorkel.labeling.model import LabelModel

    print_header("data", "ours", "Snorkel", "majority vote", "rows above 0.9", "right among them")
    figures = []
    for name in ("trec", "agnews", "sms"):
        table, X, classes, truth = text_set(data, f"rules/{name}")
        votes = table.select([column for column in table.column_names if column.startswith("rule_")])
        ours = AutoLabeler().fit(X, votes=votes)
        codes = {label: code for code, label in enumerate(classes)}
        matrix = np.array([[codes.get(vote, -1) for vote in column.to_pylist()] for column in votes.columns]).T
        snorkel, voted = LabelModel(len(classes), verbose=False), (matrix >= 0).any(axis=1)
        snorkel.fit(matrix, seed=0, progress_bar=False)
        majority = _majority(matrix, len(classes))
        peers = (
            _logistic().fit(X[voted], y[voted]).score(X, truth)
            for y in (snorkel.predict(matrix, tie_break_policy="random"), majority)
        )
        right = ours.transduction_ == classes[truth]
        figures.append([100 * right.mean(), *(100 * peer for peer in peers), *_confident(ours.confidence_, right)])
        print_row(name, *figures[-1])
    print_row("mean", *np.mean(figures, axis=0))


def names(data: Data) -> None:
    """accuracy from the class names alone with `embed="auto"`, against the name that is nearest by cosine"""
    print_header("data", "ours", "cosine", "rows above 0.9", "right among them")
    figures = []
    for name in ("banking77", "stackoverflow", "text/ag_news", "text/clinc150"):
        table, X, classes, truth = text_set(data, name)
        result = embedded_fit(data, name, table.select(["text"]), classes=classes.tolist())
        right = result["prediction"].to_numpy() == classes[truth]
        vectors = Encoder.fetch(ENGLISH).encode([label.replace("_", " ") for label in classes], "")
        cosine = 100 * ((X @ vectors.T).argmax(axis=1) == truth).mean()
        figures.append([100 * right.mean(), cosine, *_confident(result["confidence"].to_numpy(), right)])
        print_row(name, *figures[-1])
    print_row("mean", *np.mean(figures, axis=0))


def guesses(data: Data) -> None:
    """100 random labels, and guesses on 30% of the rows that are 75% right; accuracy on the unlabeled rows"""
    from cleanlab.classification import CleanLearning

    headings = "ours", "labels alone", "guesses as labels", "logistic on those", "CleanLearning", "with pure noise"
    print_header("data", "errors", *headings, "our interval holds")
    figures = []
    for name in TEXTS:
        X, truth = data.load(name)
        for trial, errors in enumerate(("at random", "between similar classes")):
            y, rng = at_random(truth, 100, trial), np.random.default_rng(100 + trial)
            guessed = _guesses(X, truth, trial == 1, rng)
            noise = np.where(guessed >= 0, rng.integers(truth.max() + 1, size=len(y)), -1)
            merged = np.where(y >= 0, y, guessed)
            taught = X[merged >= 0], merged[merged >= 0]
            ours = AutoLabeler().fit(X, y, votes=guessed)
            predictions = (
                ours.transduction_,
                AutoLabeler().fit(X, y).transduction_,
                AutoLabeler().fit(X, merged).transduction_,
                _logistic().fit(*taught).predict(X),
                CleanLearning(_logistic(), seed=0, find_label_issues_kwargs={"n_jobs": 1}).fit(*taught).predict(X),
                AutoLabeler().fit(X, y, votes=noise).transduction_,
            )
            figures.append([accuracy(predicted, truth, y) for predicted in predictions])
            low, high = ours.held_out_.interval()
            holds = low <= figures[-1][0] / 100 <= high if ours.held_out_.representative.any() else "none given"
            print_row(name, errors, *figures[-1], holds)
    print_row("mean", "", *np.mean(figures, axis=0), "")


def annotators(data: Data) -> None:
    """no trusted label, and simulated votes on each of 2,000 texts that are read as terms; against the majority vote"""
    print_header("data", "sources", "ours", "majority vote", "rows above 0.9", "right among them")
    figures = []
    for name in ("text/sst2", "banking77", "trec", "text/ag_news"):
        table, rng = data.table(name)[:2_000], np.random.default_rng(0)
        truth = np.unique(table["label"].to_numpy(), return_inverse=True)[1]
        for rates in ([1.0], [0.8], [0.95] * 3, [0.9, 0.6, 0.6, 0.6]):
            wrong = (truth + rng.integers(1, truth.max() + 1, (len(rates), len(truth)))) % (truth.max() + 1)
            votes = np.where(rng.random(wrong.shape) < np.c_[rates], truth, wrong)
            voted = pa.table({"text": table["text"], **{f"vote_{place}": one for place, one in enumerate(votes)}})
            result = sslspark.label(voted, weak_cols="vote_*")
            right, majority = result["prediction"].to_numpy() == truth, _majority(votes.T, truth.max() + 1) == truth
            figures.append(
                [100 * right.mean(), 100 * majority.mean(), *_confident(result["confidence"].to_numpy(), right)]
            )
            print_row(name, ", ".join(f"{rate:.0%}" for rate in rates), *figures[-1])
    print_row("mean", "", *np.nanmean(figures, axis=0))


def coarse(data: Data) -> None:
    """accuracy from 2 fine labels a class and 1,000 coarse ones, on the embedding alone and with the class names"""
    print_header("data", "ours", "fine labels alone", "gain", "ours with the names")
    figures = []
    for name in ("text/clinc150", "text/trec50"):
        table, X, classes, truth = text_set(data, name)
        parents = np.char.add("any ", table["coarse"].to_numpy().astype(str))  # some are classes' names too
        taxonomy = [{"name": label, "parent": parents[truth == code][0]} for code, label in enumerate(classes)]
        trials = []
        for trial in range(TRIALS):
            y = per_class(truth, 2, trial)
            labels = np.where(y >= 0, classes[y], None)
            rows = np.random.default_rng(trial).choice(np.flatnonzero(y < 0), 1_000, replace=False)
            labels[rows] = parents[rows]
            ours = AutoLabeler().fit(X, labels, classes=taxonomy).transduction_
            texts = pa.table({"text": table["text"], "label": labels.tolist()})
            named = embedded_fit(data, name, texts, classes=taxonomy)["prediction"].to_numpy()
            ours, named = (accuracy(predicted, classes[truth], y) for predicted in (ours, named))
            alone = accuracy(AutoLabeler().fit(X, y).transduction_, truth, y)
            trials.append([ours, alone, ours - alone, named])
        figures.append(np.mean(trials, axis=0))
        print_row(name, *figures[-1])
    print_row("mean", *np.mean(figures, axis=0))


def other(data: Data) -> None:
    """5 labels a class; finding clinc150's `oos` rows, and elsewhere those of every fourth class, which has no label"""
    headings = (
        "AUROC",
        "AUROC of the confidence without `other`",
        "F1 of `other`",
        "% flagged with every class labelled",
    )
    print_header("data", *headings)
    for name in OTHERS:
        _, X, classes, truth = text_set(data, name, keep_oos=True)
        outside = classes[truth] == "oos" if "oos" in classes else truth % 4 == 3
        trials = []
        for trial in range(TRIALS):
            y = np.where(outside, -1, per_class(truth, 5, trial))
            ours, plain, free = AutoLabeler().fit(X, y, other=len(classes)), AutoLabeler().fit(X, y), y < 0
            aurocs = (
                roc_auc_score(outside[free], s[free]) for s in (ours.label_distributions_[:, -1], -plain.confidence_)
            )
            f1 = f1_score(outside[free], ours.transduction_[free] == len(classes))
            inside = AutoLabeler().fit(X[~outside], y[~outside], other=len(classes)).transduction_
            trials.append([*(100 * auroc for auroc in aurocs), 100 * f1, 100 * (inside == len(classes)).mean()])
        print_row(name, *np.mean(trials, axis=0))


def positives(data: Data) -> None:
    """F1 from 50 positives and no negatives, for three classes of each set; each peer gets its best setting per set"""
    print_header("data", "ours", "Elkan and Noto", "one-class SVM")
    figures = []
    for name in ("stackoverflow", "20newsgroups", "trec", "usps", "rules/sms"):
        _, X, _, truth = text_set(data, name)
        sizes, trials = np.bincount(truth), []
        for trial in range(TRIALS):
            rng = np.random.default_rng(trial)
            wanted = truth == rng.choice(np.flatnonzero((sizes > 200) & (sizes < len(truth) / 2)))
            y = keep_labels(wanted.astype(int), rows := rng.choice(np.flatnonzero(wanted), 50, replace=False))
            found = [AutoLabeler().fit(X, y, other=0).transduction_ == 1, *_positive_peers(X, rows)]
            trials.append([100 * f1_score(wanted[y < 0], one[y < 0]) for one in found])
        means = np.mean(trials, axis=0)
        figures.append([means[0], means[1:4].max(), means[4:].max()])
        print_row(name, *figures[-1])
    print_row("mean", *np.mean(figures, axis=0))


def wrong(data: Data) -> None:
    """30 of 300 random labels made wrong: those found and the precision; and the accuracy on the other rows"""
    from cleanlab.filter import find_label_issues
    from sklearn.model_selection import KFold

    headings = "found", "precision", "cleanlab found", "its precision", "accuracy", "with right labels"
    print_header("data", *headings)
    figures = []
    for name in (*TEXTS, "usps", "letter"):
        X, truth = data.load(name)
        trials = []
        for trial in range(TRIALS):
            clean, rng, n_classes = at_random(truth, 300, trial), np.random.default_rng(100 + trial), truth.max() + 1
            y, rows = clean.copy(), np.flatnonzero(clean >= 0)
            bad = rng.choice(rows, 30, replace=False)
            y[bad] = (y[bad] + rng.integers(1, n_classes, 30)) % n_classes
            ours, codes = AutoLabeler().fit(X, y), np.unique(y[rows], return_inverse=True)[1]
            probabilities = np.zeros((len(rows), codes.max() + 1))
            for train, test in KFold(10, shuffle=True, random_state=0).split(rows):
                model = _logistic().fit(X[rows[train]], codes[train])
                probabilities[np.ix_(test, model.classes_)] = model.predict_proba(X[rows[test]])
            flagged = find_suspects(ours.held_out_).numbers, rows[find_label_issues(codes, probabilities, n_jobs=1)]
            counts = [figure for found in flagged for figure in (np.isin(found, bad).sum(), len(found))]
            accuracies = (accuracy(fit.transduction_, truth, y) for fit in (ours, AutoLabeler().fit(X, clean)))
            trials.append([*counts, *accuracies])
        hits, listed, peer_hits, peer_listed, *accuracies = np.mean(trials, axis=0)
        figures.append([hits, 100 * hits / listed, peer_hits, 100 * peer_hits / peer_listed, *accuracies])
        print_row(name, *figures[-1])
    print_row("mean", *np.mean(figures, axis=0))


def million(data: Data) -> None:
    """the million rows with 10 labels a class, with and without 20 sources that each guess 30% of the rows"""
    X, truth = data.million()
    y, rng = per_class(truth, 10), np.random.default_rng(0)
    plain = weak = as_table(X, y, truth).drop_columns("truth")
    for source in range(20):
        guessed = _guesses(X, truth, False, rng)
        weak = weak.append_column(f"guess_{source}", pa.array(guessed, pa.int8(), mask=guessed < 0))
    print_header("engine", "seconds without", "with", "ratio", "accuracy without", "with")
    for engine in ("local", "spark"):
        seconds, accuracies = [], []
        sslspark.label(plain[:50_000], engine=engine)  # so that neither run pays for starting the JVM
        for table, sources in ((plain, None), (weak, "guess_*")):
            time, result = timed(sslspark.label, table, weak_cols=sources, engine=engine)
            seconds.append(time)
            accuracies.append(accuracy(result["prediction"].to_numpy(), truth, y))
        print_row(engine, *seconds, seconds[1] / seconds[0], *accuracies)


def encoders(data: Data) -> None:
    """small encoders on the first rows of some sets: names by cosine, logistic regression on few labels, and seconds"""
    english = {"banking77": 1_200, "stackoverflow": 800, "text/ag_news": 400, "text/clinc150": 1_500, "trec": 600}
    others = "sentence-transformers/all-MiniLM-L12-v2", "intfloat/e5-small-v2"
    runs = [(model, english) for model in (ENGLISH, *others)]
    runs += [(model, {"text/thucnews_zh": 1_000}) for model in (ENGLISH, MULTILINGUAL)]
    print_header("model", "data", "names", "labels", "seconds")
    for model, sizes in runs:
        encoder, figures = Encoder.fetch(model), []
        for name, size in sizes.items():
            table = data.table(name)[:size]
            classes, truth = np.unique(table["label"].to_numpy(), return_inverse=True)
            named = encoder.encode([label.replace("_", " ") for label in classes], encoder.prompt)
            seconds, X = timed(encoder.encode, table["text"].to_pylist(), encoder.prompt)
            centred = unit_length(X - X.mean(axis=0))
            draws = [at_random(truth, max(60, 3 * len(classes)), trial) for trial in range(TRIALS)]
            learned = [accuracy(_logistic().fit(centred[y >= 0], y[y >= 0]).predict(centred), truth, y) for y in draws]
            figures.append(
                [100 * ((X @ named.T).argmax(axis=1) == truth).mean(), np.mean(learned), seconds * len(sizes)]
            )
        print_row(model, "English" if sizes is english else "Chinese", *np.mean(figures, axis=0))


def _guesses(X: np.ndarray, truth: np.ndarray, similar: bool, rng: np.random.Generator) -> np.ndarray:
    """A `similar` mistake is one of the two classes whose mean is nearest by cosine."""
    n_classes = truth.max() + 1
    mistakes = (truth + rng.integers(1, n_classes, len(truth))) % n_classes
    if similar:
        means = np.stack([X[truth == code].mean(axis=0) for code in range(n_classes)]) - X.mean(axis=0)
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        mistakes = np.argsort(-means @ means.T, axis=1)[truth, rng.integers(1, 3, len(truth))]
    return np.where(rng.random(len(truth)) < 0.3, np.where(rng.random(len(truth)) < 0.75, truth, mistakes), -1)


def _positive_peers(X: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Elkan and Noto's method with a fifth of the positives held out, at three strengths; then three one-class SVMs."""
    X = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    held, given = rows[::5], np.isin(np.arange(len(X)), rows)
    for C in (1, 10, 100):
        model = LogisticRegression(alpha=1 / C, max_iter=1000).fit(np.delete(X, held, 0), np.delete(given, held))
        chances = model.predict_proba(X)[:, 1]
        yield chances > chances[held].mean() / 2
    for gamma in (0.05, 0.2, 0.5):
        yield OneClassSVM(nu=0.1, gamma=gamma).fit(X[rows]).predict(X) > 0


def _majority(votes: np.ndarray, n_classes: int) -> np.ndarray:
    """Ties are broken at random."""
    tally = (votes[:, :, None] == np.arange(n_classes)).sum(axis=1)
    return (tally + np.random.default_rng(0).random(tally.shape) / 2).argmax(axis=1)


def _logistic() -> LogisticRegression:
    return LogisticRegression(alpha=0.1, max_iter=1000)


def _confident(confidence: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    sure = confidence > CONFIDENT
    return 100 * sure.mean(), 100 * right[sure].mean() if sure.any() else np.nan


CASES = [rules, names, guesses, annotators, coarse, other, positives, wrong, million, encoders]

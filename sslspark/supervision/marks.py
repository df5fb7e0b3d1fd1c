"""Labels that stand for no label."""

from collections.abc import Mapping

# What programs write for a missing value, in lower case. None of these is anyone's name for a class.
GAP_MARKS = (
    *("nan", "<na>", "\\n", "[]", "{}", "()", '""', "''", "(blank)", "(empty)", "(null)", "<null>", "[null]", "<nil>"),
    *("#n/a", "#na", "#n/a n/a", "#value!", "#ref!", "#div/0!", "#name?", "#null!", "#num!", "#error!", "#spill!"),
)
# What people write for want of an answer. Now and then one is a class, as in a survey.
DOUBTS = {
    *("n/a", "n.a", "null", "nat", "tbd", "tbc", "idk", "dunno", "unsure", "not sure", "no idea", "dont know"),
    *("do not know", "i dont know", "cant tell", "cannot tell", "cant say", "im not sure", "not available", "no label"),
    *("unlabeled", "unlabelled", "not labeled", "not labelled", "to label", "to be labeled", "to be labelled"),
}
PUNCTUATION = "?-_.*/\u2013\u2014\u2026\uff1f"
# These are classes about as often as they are gaps, so only their number gives them away.
WORDS = {
    *("na", "none", "nil", "unknown", "unk", "missing", "undefined", "unassigned", "unclassified", "uncategorized"),
    *("uncategorised", "blank", "empty", "todo", "to do", "-99", "-999", "-9999"),
}
HEADERS = ("label", "labels", "class", "target", "category")
SCARCE = 3  # times rarer than the commonest class
LONGEST_CODE = 5


def may_be_mark(label: str) -> bool:
    return _is_doubt(label) or _is_punctuation(label) or _words(label) in WORDS


def likely_marks(counts: Mapping[str, int], n_unlabeled: int, column: str) -> list[str]:
    """The labels that more likely mean "unlabeled" than a class, given each label's number of rows."""
    others = [label for label in counts if not may_be_mark(label)]
    has_signs = any(not any(map(str.isalnum, label)) for label in others)  # - beside +, or . among parts of speech
    has_codes = any(label.isupper() and 1 < len(label) <= LONGEST_CODE for label in others)  # NA beside EU
    total, most = sum(counts.values()), max(counts.values(), default=0)

    def is_mark(label: str, count: int) -> bool:
        if label.casefold() == column.casefold() and label.casefold() in HEADERS:
            return SCARCE * count <= most
        if _is_doubt(label) or (_is_punctuation(label) and not has_signs):
            return True
        if label == "NA" and not has_codes and (count > n_unlabeled or SCARCE * count <= most):
            return True
        return may_be_mark(label) and count > max(n_unlabeled, total / 2)

    return [label for label, count in counts.items() if is_mark(label, count)]


def _is_doubt(label: str) -> bool:
    # NaT is a missing time, but NAT may be a class.
    return _words(label) in DOUBTS and (_words(label) != "nat" or label == "NaT")


def _is_punctuation(label: str) -> bool:
    return not label.strip(PUNCTUATION + " ")


def _words(label: str) -> str:
    bare = label.casefold().replace("'", "").replace("\u2019", "").replace("_", " ").strip("()[]<>?!. ")
    return " ".join((bare[:1] + bare[1:].replace("-", " ")).removesuffix(".0").split())

"""Which column plays which part."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from sslspark.errors import InputError
from sslspark.params import as_list

OUTPUT_COLUMNS = ("prediction", "confidence", "label_source")
NUMBER_COLUMNS = ("prediction", "lower", "upper", "label_source")
BECAUSE = "because"
NAMES_SHOWN = 12


@dataclass(frozen=True)
class Columns:
    """As the user names them; after `resolve`, as the table spells them, or None if it has none."""

    label_col: str | None = None
    id_col: str | None = None
    features_col: str | None = None
    feature_cols: Sequence[str] | None = None
    text_col: Sequence[str] | None = None
    embed: str | None = None  # the model that turns the text into vectors
    views: Any = None  # columns by the name of their view, or a list of "NAME=A,B"
    sequence_col: str | None = None
    order_col: str | None = None
    output_prefix: str = ""
    keep_cols: Sequence[str] | None = None  # features, even if they look like an id or the label
    decimal_mark: str | None = None  # for columns whose own values leave it open
    date_order: str | None = None  # likewise
    weak_cols: Sequence[str] | None = None
    rule_cols: Sequence[str] | None = None  # the text that rules are matched on, which need be no feature

    def __post_init__(self) -> None:
        for part in fields(self):
            tidied = _named_views if part.name == "views" else _as_names
            object.__setattr__(self, part.name, tidied(getattr(self, part.name)))

    def resolve(
        self,
        names: Sequence[str],
        has_labels_file: bool,
        has_edges: bool,
        for_labelling: bool = True,
        has_rules: bool = False,
        has_classes: bool = False,
        blends: bool = False,
    ) -> "Columns":
        """`blends` says that the method can learn from several kinds of input at once."""
        if for_labelling:
            refuse_clashes(names, [self.output_prefix + name for name in OUTPUT_COLUMNS])
        kinds = [self.features_col, self.feature_cols or self.text_col or self.embed, has_edges]
        if not blends and sum(map(bool, kinds)) > 1:
            raise InputError(
                "give only one of `features_col`, `edges`, and `feature_cols`, `text_col` or `embed`; "
                "only the default method, auto, learns from several"
            )
        if self.features_col and self.embed:
            raise InputError("give only one of `features_col` and `embed`, since either gives the rows their vectors")
        if self.views and (self.features_col or self.feature_cols or has_edges):
            raise InputError(
                "`views` names the features, so it cannot go with `features_col`, `feature_cols` or `edges`"
            )
        has_evidence = bool(self.weak_cols) or has_rules or has_classes
        needs_label = ((for_labelling and not has_evidence) or bool(self.label_col)) and not has_labels_file
        label = find_column(names, self.label_col or "label", required=needs_label, keyword="`label_col`")
        identifier = find_column(
            names, self.id_col or "id", required=bool(self.id_col) or has_edges, keyword="`id_col`"
        )
        resolved = replace(
            self,
            label_col=label,
            id_col=identifier,
            sequence_col=self.sequence_col and require_column(names, self.sequence_col, "`sequence_col`"),
            order_col=self.order_col and require_column(names, self.order_col, "`order_col`"),
            weak_cols=self.weak_cols and _matching_columns(names, self.weak_cols, "`weak_cols`"),
        )
        if self.views:
            resolved = resolved._with_views(names)
        elif blends or not has_edges:
            resolved = resolved._with_features(names, blends, has_edges)
        if label in resolved.features:
            raise InputError(f"the label column {label!r} cannot also be a feature")
        for name in set(resolved.weak_cols or []) & {label, identifier, *resolved.features}:
            raise InputError(f"column {name!r} cannot be in `weak_cols` and also be the labels, the ids or a feature")
        if has_rules:
            texts = resolved.text_col or [require_column(names, "text", "`rules` are matched on it, or on `text_col`")]
            resolved = replace(resolved, rule_cols=texts)
        return resolved

    def _with_views(self, names: Sequence[str]) -> "Columns":
        views = {view: listed_columns(names, wanted, "`views`") for view, wanted in self.views.items()}
        viewed = [name for columns in views.values() for name in columns]
        texts = listed_columns(names, self.text_col or [name for name in viewed if _fold(name) == "text"], "`text_col`")
        for name in set(texts) - set(viewed):
            raise InputError(f"the text column {name!r} is in no `views`")
        return replace(self, views=views, text_col=texts)

    def _with_features(self, names: Sequence[str], blends: bool, has_edges: bool) -> "Columns":
        embed = self.embed and str(self.embed)
        vector = self.features_col and require_column(names, self.features_col, "`features_col`")
        chosen = listed_columns(names, self.feature_cols or [], "`feature_cols`")
        texts = listed_columns(names, self.text_col or (["text"] if embed and chosen else []), "`text_col`")
        if vector or texts or chosen or (has_edges and self.feature_cols is not None and not embed):
            return replace(self, features_col=vector, text_col=texts, feature_cols=chosen, embed=embed)
        if not embed and (vector := find_column(names, "features")):
            return replace(self, features_col=vector)
        rest = [name for name in _without_index(names) if name not in self.used]
        text = find_column(rest, "text")
        if text or has_edges:
            spare = Spare(name for name in rest if name != text and blends)
            return replace(self, text_col=[text] if text else [], feature_cols=spare, embed=embed)
        if rest:
            return replace(self, feature_cols=Remaining(rest), embed=embed)
        raise InputError("the table has no feature columns; add some, or give a graph with `edges`")

    @property
    def features(self) -> list[str]:
        viewed = (name for columns in (self.views or {}).values() for name in columns)
        return _distinct([self.features_col, *(self.text_col or []), *(self.feature_cols or []), *viewed])

    @property
    def used(self) -> list[str]:
        votes = [*(self.weak_cols or []), *(self.rule_cols or [])]
        return _distinct([self.label_col, self.id_col, self.sequence_col, self.order_col, *self.features, *votes])

    @property
    def needed(self) -> list[str]:
        """Those that are used whatever they hold."""
        return replace(self, feature_cols=None).used if isinstance(self.feature_cols, Spare) else self.used

    @property
    def has_steps(self) -> bool:
        return bool(self.sequence_col or self.order_col)


class Remaining(list[str]):
    """Columns that are the features because the user named none."""


class Spare(Remaining):
    """The same beside a column `text`, or edges. They are often bookkeeping, so each must be linked with the labels."""


def find_column(names: Sequence[str], wanted: str, required: bool = False, keyword: str = "") -> str | None:
    """The column called `wanted`, allowing for letter case and surrounding spaces."""
    matches = [name for name in names if name == wanted] or [name for name in names if _fold(name) == _fold(wanted)]
    if len(matches) > 1:
        raise InputError(f"several columns are called {wanted!r}: {matches}")
    if required and not matches:
        shown = ", ".join(map(repr, names[:NAMES_SHOWN])) + ", ..." * (len(names) > NAMES_SHOWN)
        hint = ", so perhaps a title stands above the header" * any(re.fullmatch(r"column\d+", name) for name in names)
        hint = hint or "; if the file has no header, name its columns with `header`" * any(
            " " in name.strip() and len(name) > 30 for name in names
        )
        raise InputError(f"there is no column {wanted!r} ({keyword}); the columns are {shown}{hint}")
    return matches[0] if matches else None


def require_column(names: Sequence[str], wanted: str, keyword: str) -> str:
    return str(find_column(names, wanted, True, keyword))


def refuse_clashes(names: Sequence[str], added: Sequence[str]) -> None:
    # Spark and DuckDB ignore case in column names.
    for name in {_fold(name) for name in added} & {_fold(name) for name in names}:
        raise InputError(f"the input already has a column {name!r}; keep both with `output_prefix`")


def listed_columns(names: Sequence[str], wanted: Sequence[str], keyword: str) -> list[str]:
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in names else wanted.split(",")
    return list(dict.fromkeys(require_column(names, str(name), keyword) for name in wanted))


def _matching_columns(names: Sequence[str], wanted: Sequence[str], keyword: str) -> list[str]:
    """As `listed_columns`, where `rule_*` stands for every column that begins so."""
    found: list[str] = []
    for one in wanted.split(",") if isinstance(wanted, str) and wanted not in names else as_list(wanted):
        begun = [name for name in names if str(one).endswith("*") and _fold(name).startswith(_fold(str(one)[:-1]))]
        found += begun if begun and one not in names else [require_column(names, str(one), keyword)]
    return _distinct(found)


def _as_names(value: Any) -> Any:
    """pandas names columns by any value, and lists them in an Index."""
    if value is None or isinstance(value, str | list):
        return value
    return list(map(str, value)) if isinstance(value, Iterable) else str(value)


def _named_views(views: Any) -> dict[str, Any] | None:
    if not views:
        return None
    listed = [views] if isinstance(views, str) else views
    pairs = list(views.items()) if isinstance(views, Mapping) else [str(view).partition("=")[::2] for view in listed]
    named = {str(view): _as_names(columns) for view, columns in pairs}
    if len(named) < len(pairs) or not all(named.values()):
        raise InputError(f"each `views` needs a name of its own and some columns, as NAME=A,B; got {views!r}")
    return named


def _distinct(names: Sequence[str | None]) -> list[str]:
    return list(dict.fromkeys(name for name in names if name))


def _fold(name: str) -> str:
    return name.strip().casefold()


def _without_index(names: Sequence[str]) -> list[str]:
    """A saved row index is no feature. In a CSV it is an unnamed first column, which is read as column0."""
    unnamed = [bool(re.fullmatch(r"column\d+", name)) for name in names[:2]]
    kept = names[1:] if unnamed == [True, False] and not names[0].removeprefix("column").strip("0") else names
    return [name for name in kept if not name.startswith(("__index_level_", "Unnamed: "))]

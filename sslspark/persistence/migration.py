"""What version 0.1.0 stored, as today's records: models of format 1, and graphs of sslspark-stage/1."""

import json
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from sslspark.persistence.records import make_record, type_named

MANIFEST = "manifest.json"
# These kept their fields, in their order.
RENAMED = {
    "Space": "Projection",
    "Features": "FeatureMap",
    "Linear2": "Linear",
    "Familiarity": "LabelledRegion",
    "Committee": "Consensus",
    "Members": "NearestClustered",
    "Training": "NetworkState",
}
READ = {True: "points", False: "features"}


def record_of_format_1(name: str, values: dict[str, Any]) -> Any:
    if ":" in name:  # a method that is another's parameter
        return make_record(name.replace(".teaching.", ".pseudo_labelling."), values)
    old = SimpleNamespace(**values)
    return MERGED[name](old) if name in MERGED else _new(RENAMED.get(name, name), *values.values())


def stage_of_format_1(folder: Path, stage: str, read: Callable[[Path, str], Any]) -> dict[str, Any]:
    """`read` takes a file and its checksum."""
    manifest = json.loads((folder / MANIFEST).read_bytes())
    (fingerprint, *checksums), (head, notes) = read(folder / "head", manifest["head"])
    head = make_record("Projection", head) if stage == "space" else (*head, notes["facts"].get("recall"))
    return {"fingerprint": fingerprint, "parts": checksums, "head": head, "warnings": notes["warnings"]}


def _new(name: str, *values: Any) -> Any:
    return type_named(name)(*values)


def _linear(old: Any) -> Any:
    return _new("Linear", np.vstack([old.weights, old.bias]))


def _blended(old: Any) -> Any:
    members = (member if hasattr(member, "reads") else _new("Member", "features", member) for member in old.members)
    blend, viewer = _new("Blend", np.append(np.float32(old.graph_weight), old.weights), old.bias), old.viewer
    scale = viewer.scale if viewer.detail else np.asarray(viewer.scale[0])
    detail = _new("FeatureMap", viewer.detail or _new("Projection", False), viewer.columns, scale)
    return _new("Blended", tuple(members), blend, _new("Reader", viewer.space, detail), old.familiarity, old.landmarks)


MERGED: dict[str, Callable[[Any], Any]] = {
    "Lens": lambda old: old,
    "Viewer": lambda old: old,
    "Bagged": lambda old: old.runs,
    "Blended": _blended,
    "Linear": lambda old: _new("Member", READ[old.on_points], _linear(old)),
    "Kernel": lambda old: _new("Member", READ[old.on_points], _linear(old), old.anchors, old.rate, old.metric),
    "Learned": lambda old: _new("Learned", old.lens.features, old.classifier, old.lens.reach),
    "MarginModel": lambda old: _new("Learned", old.features, _new("Linear", old.sharpness * old.weights), old.reach),
    "ClusterModel": lambda old: _new(
        "Learned", _new("FeatureMap", old.space), old.scorer, old.reach, old.class_weights
    ),
}

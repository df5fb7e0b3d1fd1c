"""A sentence encoder: fetched from the Hugging Face Hub or a folder, and run by ONNX Runtime.

The driver packs its graph, tokenizer and pooling into one ONNX file, which is all that an executor needs. A model that
cannot be packed is left to Sentence Transformers.
"""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import faiss
import numpy as np

from sslspark.arrays import groups, spans, unit_length
from sslspark.engine.shipping import Ship, shipped
from sslspark.errors import InputError
from sslspark.features.bert import bert_graph, first_position, is_bert

LIBRARIES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")
NEEDS_EXTRA = "`embed` needs ONNX Runtime; install sslspark with its [text] extra"
WEIGHTS, GRAPH = "model.safetensors", "onnx/model.onnx"
MOST_BYTES = 2 << 30  # of one ONNX file
# A batch of about this many tokens stays in the processor's cache.
BATCH_TOKENS = 512
# Tokens are far shorter than this on average, so the rest of a long text need not be tokenized.
CHARACTERS_A_TOKEN = 16
LONGEST_TIMEOUT = 24 * 3600
CORES = faiss.omp_get_max_threads()  # as the local engine counts them
# A process has one copy of the model, which uses every core.
_IN_USE = Lock()


@dataclass(frozen=True)
class Encoder:
    model: str  # a name on the Hub, or a folder
    revision: str | None = None  # a commit, or a digest of a folder's weights; None is the latest

    @classmethod
    def fetch(cls, model: str) -> "Encoder":
        """At the revision that the name has now."""
        if (folder := Path(model).expanduser()).is_dir():
            return cls(str(folder.resolve()), _digest(folder))
        return cls(model, _files(cls(model)).folder.name if _has_runtime() else None)

    @property
    def prompt(self) -> str:
        """What the model's makers put before a text."""
        if not _has_runtime():
            return ""  # Sentence Transformers adds it
        settings = _files(self).read("config_sentence_transformers.json")
        own = (settings.get("prompts") or {}).get(settings.get("default_prompt_name"), "")
        return own or "query: " * ("e5" in Path(self.model).name.lower().split("-"))

    def encode(self, texts: list[str], prompt: str) -> np.ndarray:
        """Vectors of length 1."""
        with _IN_USE:
            return _runtime(self).encode(texts, prompt=prompt or None)

    def ship(self, send: Ship) -> None:
        if _has_runtime() and (files := _files(self)).weights:
            send(self.file_name, files.packed)

    @property
    def file_name(self) -> str:
        return f"sslspark-{hashlib.sha256(repr(self).encode()).hexdigest()[:16]}.onnx"


@dataclass(frozen=True)
class ModelFiles:
    encoder: Encoder
    folder: Path

    def read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes()) if (self.folder / name).is_file() else {}

    @cached_property
    def pooling(self) -> str | None:
        """`mean` or `cls`, or None if the model does more to its tokens' vectors."""
        modules = {module["type"].rpartition(".")[2]: module["path"] for module in self.read("modules.json")}
        settings = self.read(f"{modules.get('Pooling', '1_Pooling')}/config.json")
        flagged = [key.split("_")[2] for key, value in settings.items() if key.startswith("pooling_mode_") and value]
        mode = settings.get("pooling_mode") or "+".join(flagged) or "mean"
        is_plain = modules.keys() <= {"Transformer", "Pooling", "Normalize"} and settings.get("include_prompt", True)
        return mode if is_plain and mode in ("mean", "cls") else None

    @cached_property
    def weights(self) -> Path | None:
        """The file to pack, if the model has one."""
        if not (self.pooling and (self.folder / "tokenizer.json").is_file()):
            return None
        paths = (
            _fetched(self.encoder, name) / name for name in [WEIGHTS] * is_bert(self.read("config.json")) + [GRAPH]
        )
        return next((path for path in paths if path.is_file() and path.stat().st_size < MOST_BYTES), None)

    def packed(self) -> bytes:
        import onnx

        assert self.weights
        config, own = self.read("config.json"), self.read("sentence_bert_config.json")
        graph = bert_graph(config, self.weights) if self.weights.name == WEIGHTS else onnx.load(self.weights)
        length = own.get("max_seq_length") or self.read("tokenizer_config.json").get("model_max_length", 512)
        length = min(length, config.get("max_position_embeddings", 512) - (is_bert(config) and first_position(config)))
        settings = {"pooling": self.pooling, "length": int(length), "lower": own.get("do_lower_case", False)}
        tokenizer = (self.folder / "tokenizer.json").read_text("utf-8")
        onnx.helper.set_model_props(graph, {"settings": json.dumps(settings), "tokenizer": tokenizer})
        return graph.SerializeToString()


class OnnxRuntime:
    def __init__(self, packed: bytes | Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        # Batches are small, so a core for each does better than all cores for one.
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(packed, options, ["CPUExecutionProvider"])
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.settings, self.tokenizer = json.loads(metadata["settings"]), Tokenizer.from_str(metadata["tokenizer"])
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.settings["length"])

    def encode(self, texts: list[str], prompt: str | None) -> np.ndarray:
        texts = [(prompt or "") + text[: CHARACTERS_A_TOKEN * self.settings["length"]] for text in texts]
        texts = list(map(str.lower, texts)) if self.settings["lower"] else texts
        tokens = [one.ids for one in self.tokenizer.encode_batch_fast(texts)]
        batches = [
            rows[span]
            for length, rows in groups(np.array(list(map(len, tokens))))
            for span in spans(len(rows), max(BATCH_TOKENS // length, 1))
        ]
        with ThreadPoolExecutor(CORES) as pool:
            ids = (np.array([tokens[row] for row in rows], np.int64) for rows in batches)
            vectors = np.concatenate(list(pool.map(self._pooled, ids)))
        return unit_length(vectors[np.argsort(np.concatenate(batches))])

    def _pooled(self, ids: np.ndarray) -> np.ndarray:
        offered = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self.session.run(None, {one.name: offered[one.name] for one in self.session.get_inputs()})[0]
        return tokens[:, 0] if self.settings["pooling"] == "cls" else tokens.mean(axis=1)


class TorchRuntime:
    def __init__(self, encoder: Encoder) -> None:
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(encoder.model, revision=encoder.revision, trust_remote_code=False)

    def encode(self, texts: list[str], prompt: str | None) -> np.ndarray:
        return self.model.encode(texts, prompt=prompt, normalize_embeddings=True, show_progress_bar=False)


def _has_runtime() -> bool:
    return all(map(find_spec, LIBRARIES))


@lru_cache(maxsize=1)
def _runtime(encoder: Encoder) -> OnnxRuntime | TorchRuntime:
    if path := shipped(encoder.file_name):
        return OnnxRuntime(path)
    with _loading(encoder):
        if _has_runtime() and (files := _files(encoder)).weights:
            return OnnxRuntime(files.packed())
        if find_spec("sentence_transformers"):
            return TorchRuntime(encoder)
    if not _has_runtime():
        raise InputError(NEEDS_EXTRA)
    raise InputError(
        f"cannot load the model {encoder.model!r} (`embed`): it is no BERT encoder with a {WEIGHTS}, and has no "
        f"{GRAPH}; for any other model of Sentence Transformers, install sslspark with its [embed] extra"
    )


@lru_cache(maxsize=4)
def _files(encoder: Encoder) -> ModelFiles:
    if encoder.revision and Path(encoder.model).is_dir() and _digest(Path(encoder.model)) != encoder.revision:
        raise InputError(f"the model in {encoder.model} (`embed`) has changed since the fit; restore it, or fit again")
    return ModelFiles(encoder, _fetched(encoder, "*.json"))


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in filter(Path.is_file, (folder / name for name in (WEIGHTS, GRAPH, "tokenizer.json"))):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def _fetched(encoder: Encoder, pattern: str) -> Path:
    """The model's folder, with the files of this pattern in it if the model has any."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    model = encoder.model
    if Path(model).is_dir():
        return Path(model)
    if Path(model).is_absolute() or model.startswith((".", "~")):
        raise InputError(f"there is no model folder {model} (`embed`)")
    # A timeout of decades, as is set for some mirrors, overflows the operating system's wait.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
    with _loading(encoder), disable_progress_bars():
        # As in Sentence Transformers, its own models need no owner.
        name = model if "/" in model else f"sentence-transformers/{model}"
        return Path(snapshot_download(name, revision=encoder.revision, allow_patterns=pattern))


@contextmanager
def _loading(encoder: Encoder) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has kinds of its own, with no common base
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"cannot load the model {encoder.model!r} (`embed`): {cause}") from error

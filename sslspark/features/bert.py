"""A BERT encoder's published weights as an ONNX graph, so that it runs without PyTorch.

The texts of a batch have one length, so the graph needs no mask, and a text's vector does not depend on its batch.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

ARCHITECTURES = ("bert", "roberta", "xlm-roberta")
FUSED = "com.microsoft"  # ONNX Runtime's own operators


def is_bert(config: Mapping[str, Any]) -> bool:
    positions = config.get("position_embedding_type", "absolute")
    return config.get("model_type") in ARCHITECTURES and (config.get("hidden_act"), positions) == ("gelu", "absolute")


def first_position(config: Mapping[str, Any]) -> int:
    """RoBERTa counts on from its padding token."""
    return 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1


def bert_graph(config: Mapping[str, Any], weights_file: Path) -> Any:
    """From `input_ids` to each token's vector."""
    from onnx import TensorProto, helper, numpy_helper  # which also teaches NumPy bfloat16
    from safetensors.numpy import load_file

    stored = {name.removeprefix("bert.").removeprefix("roberta."): one for name, one in load_file(weights_file).items()}
    nodes: list[Any] = []
    constants: list[Any] = []

    def node(operator: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for one in inputs:
            if not isinstance(one, str):
                constants.append(numpy_helper.from_array(np.ascontiguousarray(one), f"constant{len(constants)}"))
            names.append(one if isinstance(one, str) else constants[-1].name)
        nodes.append(helper.make_node(operator, names, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def layer(name: str) -> tuple[np.ndarray, np.ndarray]:
        return stored[f"{name}.weight"].astype(np.float32).T, stored[f"{name}.bias"].astype(np.float32)

    def normalised_sum(x: str, skipped: str, name: str, *bias: np.ndarray) -> str:
        scales = layer(f"{name}.LayerNorm")
        return node("SkipLayerNormalization", x, skipped, *scales, *bias, epsilon=epsilon, domain=FUSED)

    def output(x: str, skipped: str, name: str) -> str:
        weights, bias = layer(f"{name}.dense")
        return normalised_sum(node("MatMul", x, weights), skipped, name, bias)

    words, positions, types = (
        stored[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
    )
    positions = positions[first_position(config) :].astype(np.float32) + types[0].astype(np.float32)
    epsilon, length = float(config["layer_norm_eps"]), node("Shape", "input_ids", start=1)
    # The words are most of a model, so they keep the precision that they were published in.
    x = node("Cast", node("Gather", words, "input_ids"), to=TensorProto.FLOAT)
    x = normalised_sum(x, node("Slice", positions, np.zeros(1, np.int64), length), "embeddings")
    for name in (f"encoder.layer.{index}" for index in range(config["num_hidden_layers"])):
        parts = zip(*(layer(f"{name}.attention.self.{part}") for part in ("query", "key", "value")), strict=True)
        attended = node("Attention", x, *map(np.hstack, parts), num_heads=config["num_attention_heads"], domain=FUSED)
        x = output(attended, x, f"{name}.attention.output")
        weights, bias = layer(f"{name}.intermediate.dense")
        x = output(node("BiasGelu", node("MatMul", x, weights), bias, domain=FUSED), x, f"{name}.output")
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])
    graph = helper.make_graph(
        nodes, "bert", [ids], [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)], constants
    )
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
    return helper.make_model(graph, opset_imports=versions, ir_version=8)

"""From a trained network to an ONNX graph."""

import warnings
from pathlib import Path

import torch
from torch.nn.utils import parametrize

from radiofix.models.training.network import Network, Output


def export(network: Network, anchors: int, path: Path) -> None:
    network.cpu().eval()
    for module in network.modules():
        if parametrize.is_parametrized(module, "weight"):  # weight norm becomes a plain weight
            parametrize.remove_parametrizations(module, "weight")
    example = torch.full((2, network.window, anchors), -70.0), torch.zeros(2, network.window)
    inputs, outputs = ["rssi_dbm", "age_s"], list(Output._fields)
    # The tracing exporter takes a fraction of a second where the newer one takes many, and it warns of its age.
    # That its graphs answer as the networks do is part of every method's contract test.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            example,
            path,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in inputs + outputs},
            opset_version=18,
            dynamo=False,
        )

"""From a trained network to its ONNX graphs."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from radiofix.models.inference.card import ENCODER_FILE, ENCODER_INPUTS, graph_inputs
from radiofix.models.training.network import Network, Output


def export(network: Network, anchors: int, path: Path) -> None:
    """Write the graph to `path`, and the encoder's beside it if the network has one."""
    network.cpu().eval()
    for module in network.modules():
        if parametrize.is_parametrized(module, "weight"):  # weight norm becomes a plain weight
            parametrize.remove_parametrizations(module, "weight")
    code = torch.full((anchors,), -70.0)
    if network.encoder:
        scans = torch.zeros(2, 3, dtype=torch.long), torch.full((2, 3), -70.0), torch.zeros(2, 3)
        axes = {name: {0: "batch", 1: "readings"} for name in ENCODER_INPUTS}
        _write(network.encoder, scans, axes, ["codes"], path.with_name(ENCODER_FILE))
        code = network.encoder(*scans)[0].detach()
    window = code.repeat(2, network.window, 1), torch.zeros(2, network.window)
    axes = {name: {0: "batch"} for name in graph_inputs(network.encoder is not None)}
    _write(network, window, axes, list(Output._fields), path)


def _write(
    module: nn.Module, example: tuple[Tensor, ...], inputs: dict[str, dict[int, str]], outputs: list[str], path: Path
) -> None:
    # The tracing exporter takes a fraction of a second where the newer one takes many, and it warns of its age.
    # That its graphs answer as the networks do is part of every method's contract test.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module,
            example,
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=inputs | {name: {0: "batch"} for name in outputs},
            opset_version=18,
            dynamo=False,
        )

"""The TCN's training against the paper's plain recipe, in one run, and its memory against the window's length."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from surveys import report, splits, train
from torch import Tensor, nn

from radiofix.models.methods import method_options
from radiofix.models.methods.tcn import TcnDnnLoc
from radiofix.models.training.features import represent
from radiofix.models.training.loop import Batches

SURVEY, PAPER_EPOCHS, TIMED_EPOCHS = "wifi220/train", 1000, 3


def padded_forward(network: TcnDnnLoc, x: Tensor) -> Tensor:  # [B, A, W]
    """Every step of every convolution, as a TCN is usually written."""
    for block in network.extractor:
        y = x
        for convolution in (block.first.convolution, block.second.convolution):
            padding = (convolution.kernel_size[0] - 1) * convolution.dilation[0]
            y = block.dropout(convolution(nn.functional.pad(y, (padding, 0))).relu())
        x = (y + block.shortcut(x.mT).mT).relu()
    return network.regressor(x[:, :, -1])


def plain_epoch_s() -> float:
    tracks, options = splits(SURVEY).train, method_options("tcn", {}, paper=True)
    network = TcnDnnLoc(tracks, options)
    windows = represent(Batches(tracks, network)[np.arange(len(tracks))][0], "powed").mT.contiguous()
    truth_m, optimiser = torch.tensor(tracks.xyz_m).float(), torch.optim.Adam(network.parameters())
    for epoch in range(TIMED_EPOCHS + 1):
        if epoch == 1:  # the first warms up
            started_s = time.process_time()
        for rows in torch.randperm(len(tracks)).split(options.batch):
            optimiser.zero_grad()
            (padded_forward(network, windows[rows]) - truth_m[rows]).norm(dim=1).mean().backward()
            optimiser.step()
    return (time.process_time() - started_s) / TIMED_EPOCHS


if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[1:]:
        train("wifine/train", "tcn", window=int(sys.argv[1]), epochs=1, kernels=16, head="16")
        copies_mb = splits("wifine/train").train.rssi_dbm.nbytes * int(sys.argv[1]) / 1e6
        # Not getrusage, whose peak a process inherits from its parent.
        peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
        report(f"wifine, window {sys.argv[1]}", peak_mb=peak_mb, a_copy_per_window_would_add_mb=copies_mb)
    else:
        splits("wifine/train")  # ingested here, so that it is no part of the peaks below
        for window in (4, 32):
            subprocess.run([sys.executable, __file__, str(window)], check=True)
        plain_s, model = PAPER_EPOCHS * plain_epoch_s(), train(SURVEY, "tcn")
        mean_m = model.judge("wifi220/val").mean_m
        report("tcn", mean_m=mean_m, cpu_s=model.cpu_s, paper_cpu_s=plain_s, share=model.cpu_s / plain_s)

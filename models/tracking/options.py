"""The tracker's `--set` keys. The defaults are chosen on splits of the training surveys: see docs/tracker.md."""

from typing import Annotated

from msgspec import Meta

from radiofix.models.training.options import Amount, Count, MethodOptions, Positive, Share, Width, Window


class Options(MethodOptions, frozen=True, kw_only=True):
    window: Window | None = None  # None spans about 20 s at the survey's rate, and at least 10 scans
    width: Width = 192  # of the layers that read one scan
    memory: Width = 128  # of the GRU
    cell_m: Positive | None = None  # None is 1 m for the network, and what suits the survey for the grid
    epochs: Count = 28  # an epoch is a number of fresh sequences that grows with the survey
    refit: Share = 0.3  # this last share of the epochs learns from the validation tracks too
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 8e-3
    weight_decay: Share = 0.15
    averaged: Share = 0.6  # the model is the mean of the weights over this last share of the run
    muon: bool = True  # false trains every weight with AdamW
    matching: Share = 0.9  # on a survey without walks, the radio map has up to this weight beside the network
    hops: Share = 0.2  # the chance, at each scan, of going on along another walk
    mixing: Share = 0.5  # up to this share of a scan's readings comes from another scan nearby
    jumps_per_minute: Amount = 0.15  # how often the device turns up somewhere else, as after a lift ride
    gain_db: Amount = 8.0  # augmentation: another device is shifted by this standard deviation,
    offset_db: Amount = 2.0  # each of its anchors by this one,
    noise_db: Amount = 1.0  # and each reading by this one;
    anchor_dropout: Share = 0.15  # an anchor is gone with this probability,
    reading_dropout: Share = 0.05  # and a reading is missed with this one

    @property
    def refit_epochs(self) -> int:
        return int(self.epochs * self.refit)

"""From the probability of each place to a floor and a zone, with their runners-up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Ranked = tuple[Any, float | None, Any, float | None]  # a label and its probability, then the runner-up's


def ranked(labels: Sequence[Any], probability: np.ndarray) -> list[Ranked]:  # [P], [B, P]
    """For each row, the label of the likeliest place, and the likeliest other label. None is never a runner-up."""
    names = [*dict.fromkeys(label for label in labels if label is not None), None]
    if len(names) == 1:
        return [(None, None, None, None)] * len(probability)
    column = np.array([names.index(label) for label in labels])
    shares = probability @ np.eye(len(names))[column]
    rows, first = np.arange(len(shares)), column[probability.argmax(axis=1)]
    first_share = shares[rows, first]
    shares[:, -1], shares[rows, first] = -0.5, -1  # so None wins only where no other label is left
    second = shares.argmax(axis=1)
    table, columns = np.array(names, object), []
    for pick, share in (first, first_share), (second, shares[rows, second]):
        columns += [table[pick].tolist(), np.where(pick == len(names) - 1, np.array(None), share.round(4)).tolist()]
    return list(zip(*columns, strict=True))

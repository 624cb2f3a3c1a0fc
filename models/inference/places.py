"""From the probability of each place to a floor and a zone, with their runners-up."""

from functools import lru_cache
from typing import Any

import numpy as np

Ranked = tuple[Any, float | None, Any, float | None]  # a label and its probability, then the runner-up's


def ranked(labels: tuple[Any, ...], probability: np.ndarray) -> list[Ranked]:  # [P], [B, P]
    """For each row, the label of the likeliest place, and the likeliest other label. None is never a runner-up."""
    names, column, is_in = _grouped(labels)
    shares = probability @ is_in
    rows, first = np.arange(len(shares)), column[probability.argmax(axis=1)]
    first_share = shares[rows, first]
    shares[:, -1], shares[rows, first] = -0.5, -1  # so None wins only where no other label is left
    second = shares.argmax(axis=1)
    columns = []
    for pick, share in (first, first_share), (second, shares[rows, second]):
        columns += [names[pick].tolist(), np.where(pick == len(names) - 1, np.array(None), share.round(4)).tolist()]
    return list(zip(*columns, strict=True))


@lru_cache(1024)
def _grouped(labels: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct labels [L] with None last, and each place's among them: by number [P], and one-hot [P, L]."""
    names = [*dict.fromkeys(label for label in labels if label is not None), None]
    column = np.array([names.index(label) for label in labels])
    return np.array(names, object), column, np.eye(len(names))[column]

"""Positions with no survey. It starts from the anchors' places, so `radiofix.models.anchored` fits it."""

from typing import NoReturn

from radiofix.errors import RefusedError
from radiofix.models.training.loop import TrainingData
from radiofix.models.training.options import Amount, MethodOptions

PAPER: dict[str, object] = {}


class Options(MethodOptions, frozen=True, kw_only=True):
    height_m: Amount = 1.5  # of devices above their floor, as in radio planning; surveyed points with a z overrule it


def fit(data: TrainingData, options: Options) -> NoReturn:
    raise RefusedError("The method anchors needs a site's anchor places. Use `radiofix train SITE --model anchors`.")

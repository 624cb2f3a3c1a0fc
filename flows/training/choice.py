"""The automatic choice of method: the default, unless one that fits in seconds is clearly better."""

import tempfile
from pathlib import Path

from radiofix.flows.datasets.manifests import Splits
from radiofix.models.evaluation.metrics import Metrics
from radiofix.models.methods import method_options
from radiofix.models.training.fitting import fit_model

RIVALS = "wknn", "srl-knn"
MARGIN = 0.9  # a few held-out tracks cannot tell errors apart that differ by less than a tenth


def better_method(validation: Metrics, splits: Splits) -> str | None:
    """The best rival on the validation tracks, if it clearly beats these figures there."""
    if not splits.train.has_xy:
        return None
    errors: dict[str | None, float] = {None: MARGIN * validation.error}
    for rival in RIVALS:
        with tempfile.TemporaryDirectory() as scratch:
            options = method_options(rival, {})
            fitted = fit_model(rival, options, splits.train, splits.validation, splits.bin_s, Path(scratch))
            errors[rival] = fitted.validation.error
    return min(errors, key=errors.__getitem__)

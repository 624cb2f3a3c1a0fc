"""The automatic choice of method: the default, unless one that fits in seconds is clearly better."""

import tempfile
from pathlib import Path

import numpy as np

from radiofix.flows.datasets.manifests import Splits
from radiofix.models.evaluation.metrics import Metrics
from radiofix.models.methods import method_options
from radiofix.models.tracking.area import compact_cells
from radiofix.models.training.fingerprints import fits_in_memory
from radiofix.models.training.fitting import fit_model, with_heights

# A rival's error must be lower by this share, or by the second over the root of the number of held-out places and
# walks, which is about two standard errors.
LEAST_MARGIN, MARGIN_OF_ONE = 0.1, 0.7
FLOOR_SLACK = 0.02  # and its share of right floors no lower than by this: error in the plane does not show them
SPARSE_ERROR_M = 3.0  # a network that is further off than this has too little survey, which the grid copes with better


def better_method(validation: Metrics, splits: Splits) -> str | None:
    """The best rival on the validation tracks, if it clearly beats these figures there."""
    if not splits.train.has_xy:
        return None
    rivals = ["wknn", "srl-knn"] if fits_in_memory(splits.train) else []
    if validation.error > SPARSE_ERROR_M and compact_cells(with_heights(splits.train)) is not None:
        rivals.append("grid")
    held_out = len(np.unique(splits.validation.xyz_m[splits.validation.first].round(), axis=0))
    margin = float(np.clip(MARGIN_OF_ONE / held_out**0.5, LEAST_MARGIN, 0.4))
    errors: dict[str | None, float] = {None: (1 - margin) * validation.error}
    for rival in rivals:
        with tempfile.TemporaryDirectory() as scratch:
            options = method_options(rival, {})
            found = fit_model(rival, options, splits.train, splits.validation, splits.bin_s, Path(scratch)).validation
        if (found.floor_accuracy or 0) >= (validation.floor_accuracy or 0) - FLOOR_SLACK:
            errors[rival] = found.error
    return min(errors, key=errors.__getitem__)

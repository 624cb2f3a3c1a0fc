"""Finding the nearest of many points."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.spatial import KDTree


def search_tree(points: np.ndarray) -> "KDTree":
    from scipy.spatial import KDTree  # it takes longer to import than most commands take to run

    # Median splits overflow the stack in SciPy 1.17 on some grids of nearly equal coordinates.
    return KDTree(points, balanced_tree=False)

"""Writing a whole array on a grid, in the format that the file's name asks for."""

from importlib import import_module
from pathlib import Path

import numpy as np

from fcmseg.errors import OptionError
from fcmseg.io.grid import Grid

_WRITERS = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".nrrd": "itk",
    ".mha": "itk",
    ".tif": "geotiff",
}


def write_volume(path: str | Path, array: np.ndarray, grid: Grid) -> None:
    """Write `array` as it is: its type kept, unscaled. `atomic.staged` makes this atomic."""
    path = Path(path)
    module = next((name for end, name in _WRITERS.items() if path.name.lower().endswith(end)), None)
    if module is None:
        raise OptionError(f"{path.name} cannot be written; use one of {', '.join(_WRITERS)}.")
    if array.shape != grid.shape:
        raise ValueError(f"an array of shape {array.shape} does not lie on {grid}")
    stored = array.view(np.uint8) if array.dtype == bool else array
    import_module(f"fcmseg.io.{module}").write(path, stored, grid)

"""Gathering what the disagreement figure shows, and saving it."""

from pathlib import Path

import numpy as np

from fcmseg.errors import OptionError
from fcmseg.io.atomic import PathLike, staged
from fcmseg.jobs.scoring.inputs import Pair, Strip
from fcmseg.jobs.scoring.record import Scores
from fcmseg.report.disagreement import PICTURE_SIDE, Caption, draw_picture, draw_planes


def save_figure(path: PathLike, pair: Pair, scores: Scores, *, overwrite: bool) -> None:
    path = Path(path)
    if path.suffix.lower() != ".png":
        raise OptionError(f"the figure is a PNG; give {path} that extension.")
    inputs = (*pair.predicted.paths, *pair.reference.paths)
    with staged(path.parent, [path.name], overwrite=overwrite, inputs=inputs) as scratch:
        (scratch / path.name).write_bytes(_draw(pair, scores))


def _draw(pair: Pair, scores: Scores) -> bytes:
    grid, rows = pair.grid, scores.labels
    caption = Caption(
        predicted=pair.predicted.name,
        reference=pair.reference.name,
        names={label: row.name or f"label {label}" for label, row in rows.items()},
        dice={label: row.dice for label, row in rows.items()},
        confusion=scores.confusion,
        notes=["Clusters were matched to the reference's classes."] * bool(scores.matching)
        + ["Nothing is shown where the reference has no data."] * bool(scores.unscored),
    )
    if len(grid.shape) == 3:
        return draw_planes(*_gathered(pair, 1), grid.affine, caption, anatomical=grid.placed)
    if len(grid.shape) == 1:
        raise OptionError("a figure needs images with two or three axes; leave it out.")
    cell = -(-max(grid.shape) // PICTURE_SIDE)
    predicted, reference = _gathered(pair, cell)
    north_up = slice(None, None, -1 if grid.crs and grid.affine[1, 0] > 0 else 1)
    return draw_picture(predicted[north_up], reference[north_up], grid.spacing, caption)


def _gathered(pair: Pair, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """The prediction and the reference, with one voxel for each square of side `cell`.

    A square shows one of its labelled pixels, chosen without regard to errors. So a sparse
    reference stays visible, and errors are as dense in the figure as in the scene.
    """
    axes = pair.axes
    shape = [-(-pair.grid.shape[axis] // cell) for axis in axes]
    predicted, reference = np.zeros((2, *shape), np.int32)

    def pick(strip: Strip) -> tuple[object, np.ndarray, np.ndarray]:
        if cell == 1:
            return slice(strip.start, strip.start + len(strip.reference)), *strip[1:3]
        rows, columns = _one_per_cell(
            (strip.predicted != 0) | (strip.reference != 0), cell, strip.start
        )
        cells = (rows + strip.start) // cell, columns // cell
        return cells, strip.predicted[rows, columns], strip.reference[rows, columns]

    for place, guessed, true in pair.each_strip(pick):
        predicted[place], reference[place] = guessed, true
    return predicted.transpose(np.argsort(axes)), reference.transpose(np.argsort(axes))


def _one_per_cell(marked: np.ndarray, cell: int, start: int) -> tuple[np.ndarray, np.ndarray]:
    """The first marked pixel of each square that has one, in a strip that begins at row `start`."""
    above = start % cell
    padded = np.pad(marked, ((above, -(above + len(marked)) % cell), (0, -marked.shape[1] % cell)))
    blocks = padded.reshape(len(padded) // cell, cell, -1, cell).swapaxes(1, 2)
    squares = blocks.reshape(*blocks.shape[:2], -1)
    rows, columns = np.nonzero(squares.any(axis=2))
    down, across = np.divmod(squares.argmax(axis=2)[rows, columns], cell)
    return rows * cell + down - above, columns * cell + across

"""From the frames' own positions to a grid, or to the reason why they form none."""

import numpy as np

from fcmseg.errors import InputError
from fcmseg.io.dicom.frames import Frame, frame_count
from fcmseg.io.dicom.stacks import places
from fcmseg.io.grid import Grid
from fcmseg.io.refusals import check_size

# How far a slice may lie from its place on an even grid, as a share of the step. Headers round
# positions, some to 0.1 mm; one missing slice moves a neighbour by a third of a step or more.
_POSITION_TOLERANCE = 0.1
_COSINE_TOLERANCE = 2e-3  # about a tenth of a degree
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_ADVICE = "export the whole series again, or convert it with dcm2niix, which can even out the gaps"


def stacked(frames: list[Frame], name: str) -> tuple[list[Frame], Grid]:
    """The frames in spatial order, and their grid: (columns, rows, slices), sheared if tilted."""
    _check_alike(frames, name)
    first = frames[0]
    if not first.is_placed:
        if len(frames) > 1 or frame_count(first.header) > 1:
            raise InputError(
                f"{name} has frames without a position for each, as a cine loop or a dose grid "
                "does; convert it to NIfTI with dcm2niix."
            )
        return frames, Grid((first.header.Columns, first.header.Rows), "volume", _LPS_TO_RAS)
    if len(places(frames)) < len(frames):
        raise InputError(
            f"{name} repeats some slice positions but not all, so slices are missing or doubled; "
            "export the whole series again."
        )
    frames = sorted(frames, key=lambda frame: _normal(first) @ frame.position)
    positions = np.array([frame.position for frame in frames])
    step = _step(first, positions, len(frames))
    _check_even(positions, step, _normal(first), name)
    return frames, _grid(first, positions[0], step, len(frames), name, header=tuple(frames))


def scattered(frames: list[Frame], name: str) -> tuple[np.ndarray, Grid]:
    """For a segmentation, which leaves out empty slices: each frame's slice, and the grid."""
    _check_alike(frames, name)
    first = frames[0]
    if not first.is_placed:
        raise InputError(f"{name} is a segmentation without positions; export it as NIfTI.")
    positions = np.array([frame.position for frame in frames])
    heights = positions @ _normal(first)
    ends = positions[[heights.argmin(), heights.argmax()]]
    heights -= heights.min()
    gaps = np.diff(np.unique(heights.round(2)))
    stated = [abs(first.number(keyword)) for keyword in ("SpacingBetweenSlices", "SliceThickness")]
    # Overlapping slices are thicker than their step, so a gap that is seen comes before that.
    for spacing in filter(None, [stated[0], gaps.min() if len(gaps) else 1, stated[1]]):
        slots = np.rint(heights / spacing).astype(int)
        step = _step(first, ends, slots.max() + 1)
        if _deviation(positions, ends[0], step, slots) <= _POSITION_TOLERANCE:
            return slots, _grid(first, ends[0], step, slots.max() + 1, name)
    raise InputError(f"{name} has uneven slice spacing; export it as NIfTI.")


def _normal(frame: Frame) -> np.ndarray:
    (a, b, c), (d, e, f) = frame.orientation[:3], frame.orientation[3:]
    return np.array([b * f - c * e, c * d - a * f, a * e - b * d])


def _step(frame: Frame, positions: np.ndarray, count: int) -> np.ndarray:
    if count > 1:
        return (positions[-1] - positions[0]) / (count - 1)
    thickness = frame.number("SpacingBetweenSlices") or frame.number("SliceThickness") or 1.0
    return _normal(frame) * abs(thickness)


def _deviation(
    positions: np.ndarray, origin: np.ndarray, step: np.ndarray, slots: np.ndarray
) -> float:
    errors = positions - origin - np.outer(slots, step)
    return float(np.linalg.norm(errors, axis=1).max() / np.linalg.norm(step))


def _grid(
    frame: Frame, origin: np.ndarray, step: np.ndarray, count: int, name: str, header: object = None
) -> Grid:
    shape = (frame.header.Columns, frame.header.Rows, count)
    check_size(name, shape)
    between_rows, between_columns = (*frame.numbers("PixelSpacing"), 0, 0)[:2]
    across, down = np.reshape(frame.orientation, (2, 3))
    affine = np.eye(4)
    affine[:3] = np.transpose([across * between_columns, down * between_rows, step, origin])
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{name} gives its voxels no size or direction; export it again.")
    return Grid.of_volume(shape, _LPS_TO_RAS @ affine, header)


def _check_alike(frames: list[Frame], name: str) -> None:
    first = frames[0]
    if "MOSAIC" in (first.get("ImageType") or ()):
        raise InputError(f"{name} is a Siemens mosaic; convert it to NIfTI with dcm2niix.")
    if np.ptp([frame.orientation or (0,) for frame in frames], axis=0).max() > _COSINE_TOLERANCE:
        raise InputError(
            f"{name} has slices of mixed orientations, as a localiser does; "
            "put those of one orientation in a folder of their own."
        )
    sizes = [(f.header.Rows, f.header.Columns, f.number("PixelSpacing")) for f in frames]
    if not np.allclose(sizes, sizes[0], rtol=1e-4):
        raise InputError(
            f"{name} has slices of mixed sizes; put those of one size in a folder of their own."
        )


def _check_even(positions: np.ndarray, step: np.ndarray, normal: np.ndarray, name: str) -> None:
    if _deviation(positions, positions[0], step, np.arange(len(positions))) <= _POSITION_TOLERANCE:
        return
    gaps = np.diff(positions @ normal)
    if np.ptp(gaps) < 0.01 * gaps.mean():
        raise InputError(f"{name} has slices that are shifted out of line; export it again.")
    multiples = gaps / max(gaps.min(), 1e-6)
    missing = int(np.rint(multiples).sum()) - len(gaps)
    is_missing = missing and np.abs(multiples - np.rint(multiples)).max() < _POSITION_TOLERANCE
    cause = f", as if {missing} slice{'s were' if missing > 1 else ' were'} missing"
    raise InputError(
        f"{name} has uneven slice spacing, from {gaps.min():.3g} to {gaps.max():.3g} mm"
        f"{cause if is_missing else ''}; {_ADVICE}."
    )

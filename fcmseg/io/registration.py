"""Whether two images of one head line up, and the rigid motion that makes them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from fcmseg.errors import InputError
from fcmseg.io.grid import Grid
from fcmseg.io.image import Image
from fcmseg.io.resample import resampled

_BINS = 24
_POINTS = 12_000  # mutual information is then steady to about 0.003 nats
# Trial motions, in mm. The smallest shows an offset of over half its size: one that is visible.
_TRIALS = (3.0, 8.0, 20.0)
# A trial must raise the mutual information by this share, and by this many nats, to count.
_CLEAR_GAIN, _LEAST_GAIN = 0.05, 0.015

_LEVELS_MM = (8.0, 4.0, 2.0)  # the resolutions that alignment works through
_ALIGN_POINTS = 30_000  # at each of them


def misaligned_channels(
    values: np.ndarray, mask: np.ndarray, spacing: Sequence[float]
) -> list[int]:
    """The channels that a small shift or turn would bring into better agreement with the first."""
    if len(values) == 1:
        return []
    inside = np.flatnonzero(mask)
    points = np.array(np.unravel_index(inside[:: len(inside) // _POINTS + 1], mask.shape))
    last = np.array(mask.shape)[:, None] - 1
    trials = [np.rint(moved).astype(int).clip(0, last) for moved in _moved(points, spacing)]
    first = _binned(values[0][*points], values[0][*points])
    misaligned = []
    for number, channel in enumerate(values[1:], 1):
        usual = channel[*points]
        now, *others = (
            _mutual_information(first, _binned(channel[*at], usual)) for at in (points, *trials)
        )
        if max(others) > now + max(_CLEAR_GAIN * now, _LEAST_GAIN):
            misaligned.append(number)
    return misaligned


def _moved(points: np.ndarray, spacing: Sequence[float]) -> Iterator[np.ndarray]:
    """The indices `points` after each trial shift and turn."""
    sizes = np.array(spacing)[:, None]
    arms = (points - points.mean(axis=1, keepdims=True)) * sizes
    for distance in (sign * trial for trial in _TRIALS for sign in (1, -1)):
        for axis, size in enumerate(spacing):
            moved = points.astype(float)
            moved[axis] += np.sign(distance) * max(abs(distance) / size, 1)
            yield moved
        for one, other in combinations(range(len(points)), 2):
            plane = arms[one] + 1j * arms[other]
            turned = plane * np.exp(1j * distance / (np.abs(plane).mean() or 1)) - plane
            moved = points.astype(float)
            moved[[one, other]] += [turned.real, turned.imag] / sizes[[one, other]]
            yield moved


def _binned(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    low, high = np.quantile(usual[::8], [0.005, 0.995])
    scaled = np.nan_to_num((values - low) * (_BINS / (high - low or 1)))
    return scaled.clip(0, _BINS - 1).astype(int)


def _mutual_information(one: np.ndarray, other: np.ndarray) -> float:
    joint = np.bincount(one * _BINS + other, minlength=_BINS**2).reshape(_BINS, _BINS) / len(one)
    independent, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint > 0
    return float(joint[seen] @ np.log(joint[seen] / independent[seen]))


def align_rigidly(moving: Image, onto: Image) -> Image:
    """`moving` on the grid of `onto`, after the shift and turn that best line the two up."""
    for image in (moving, onto):
        if image.grid.kind != "volume" or len(image.shape) < 3 or min(image.shape) < 4:
            raise InputError(f"{image.name} is not a 3-D volume, so it cannot be aligned.")
    try:
        motion = _rigid_motion(_as_itk(moving), _as_itk(onto))
    except RuntimeError:
        raise InputError(
            f"{moving.name} could not be aligned to {onto.name}; check that they show one head."
        ) from None
    grid = Grid.of_volume(moving.shape, np.linalg.inv(motion) @ moving.affine)
    return resampled(replace(moving, grid=grid, reader=moving.read), onto, nearest=False)


def _as_itk(image: Image) -> Any:
    """The first channel, placed in RAS. Both images are, so ITK's convention does not matter."""
    import SimpleITK

    values, valid = image.read()
    low, high = np.quantile(values[0][valid][::7], [0.001, 0.999])
    scaled = np.where(valid, (values[0].clip(low, high) - low) / (high - low or 1), 0)
    result = SimpleITK.GetImageFromArray(scaled.T.astype(np.float32))
    result.SetSpacing(image.grid.spacing)
    result.SetDirection((image.affine[:3, :3] / image.grid.spacing).ravel().tolist())
    result.SetOrigin(image.affine[:3, 3].tolist())
    return result


def _rigid_motion(moving: Any, fixed: Any) -> np.ndarray:
    """4x4, from a point of `fixed` to the same anatomy in `moving`: Mattes mutual information."""
    import SimpleITK

    initializer = SimpleITK.CenteredTransformInitializerFilter
    transform = SimpleITK.Euler3DTransform(
        SimpleITK.CenteredTransformInitializer(
            fixed, moving, SimpleITK.Euler3DTransform(), initializer.MOMENTS
        )
    )
    for size in _LEVELS_MM:
        small_fixed, small_moving = (
            SimpleITK.BinShrink(
                image,
                [
                    max(1, min(round(size / step), length // 12))
                    for step, length in zip(image.GetSpacing(), image.GetSize(), strict=True)
                ],
            )
            for image in (fixed, moving)
        )
        method = SimpleITK.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # sums in one order, so that a rerun gives the same bits
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricSamplingStrategy(method.RANDOM)
        share = min(1, _ALIGN_POINTS / small_fixed.GetNumberOfPixels())
        method.SetMetricSamplingPercentage(share, seed=1)
        method.SetInterpolator(SimpleITK.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            size / 2, size / 200, 100, relaxationFactor=0.7, gradientMagnitudeTolerance=1e-8
        )
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetInitialTransform(transform, inPlace=True)
        method.Execute(small_fixed, small_moving)
    motion = np.eye(4)
    motion[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    motion[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return motion

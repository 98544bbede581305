"""Heads and lesions built around the sample brain, and what scanners do to an image."""

from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

SPACING = (2.0, 2.0, 2.0)
AIR, CSF, GREY, WHITE, BONE, MUSCLE, FAT, EYE = range(8)

BRIGHTNESS = {
    "t1": [0, 28, 70, 100, 8, 55, 170, 30],
    "t2": [0, 260, 125, 95, 10, 55, 130, 260],
    "pd": [0, 112, 110, 97, 10, 80, 100, 112],
    "flair": [0, 12, 100, 82, 8, 50, 115, 15],
}


@cache
def brain_anatomy():
    path = Path(__file__).parents[2] / "data_samples" / "brain_labels.nii.gz"
    return np.asarray(nib.load(path).dataobj)


@cache
def head_anatomy():
    """CSF, skull, muscle and fat around the brain, with two eyes and a thick, long neck."""
    brain = np.pad(brain_anatomy(), ((4, 4), (6, 8), (40, 4)))
    away = ndimage.distance_transform_edt(ndimage.binary_closing(brain, iterations=4) == 0, SPACING)
    layers = np.array([CSF, BONE, MUSCLE, FAT, AIR], np.uint8)
    head = np.where(brain > 0, brain, layers[np.digitize(away, [2.5, 7.5, 10, 15])])
    x, y, z = np.indices(brain.shape, sparse=True)
    free = away > 7.5
    from_spine = np.hypot(x - 53, y - 62)
    head[free & (z < 70) & (from_spine < 33)] = FAT
    sheets = (x % 11 == 0) | (y % 13 == 0)
    head[free & (z < 70) & (from_spine < 30) & ~sheets] = MUSCLE
    for side in (37, 69):
        from_eye = np.sqrt((x - side) ** 2 + (y - 103) ** 2 + (z - 53) ** 2)
        head[free & (from_eye < 9)] = FAT
        head[free & (from_eye < 6)] = EYE
    return head


def scanned(anatomy, contrast="t1", noise=2.0, seed=0):
    clean = np.float32(BRIGHTNESS[contrast])[anatomy]
    return noisy(ndimage.gaussian_filter(clean, 0.4), noise, seed)


def noisy(values, noise, seed=0):
    """Rician noise, as in a magnitude image."""
    real, imaginary = noise * np.random.default_rng(seed).standard_normal((2, *values.shape), "f4")
    return np.hypot(values + real, imaginary)


def biased(values, strength=1.0):
    """At full strength, about three times as bright on one side of a head as on the other."""
    x, y, z = np.ogrid[tuple(slice(-1, 1, length * 1j) for length in values.shape)]
    return values * np.exp(strength * (0.3 * x + 0.25 * y**2 - 0.5 * z))


def rotated(values, order):
    turn = Rotation.from_euler("xyz", [30, -20, 40], degrees=True).as_matrix()
    shape = np.full(3, int(1.15 * max(values.shape)))
    offset = np.divide(values.shape, 2) - turn @ shape / 2
    return ndimage.affine_transform(values, turn, offset, tuple(shape), order=order)


def thickened(values, factor, *, labels=False):
    """Slices `factor` times as thick, along the last axis."""
    if not labels:
        values = ndimage.uniform_filter1d(values, factor, axis=2)
    return values[:, :, factor // 2 :: factor]


def ball(shape, center, radius):
    offsets = zip(np.indices(shape, sparse=True), center, strict=True)
    return sum((index - at) ** 2 for index, at in offsets) <= radius**2


def as_nifti(values, spacing=SPACING):
    return nib.Nifti1Image(np.float32(values), np.diag([*spacing, 1]))


def healthy_flair(folder, noise=0.04, seed=0):
    """A FLAIR with no lesion, for a simulated T1 that comes with its true tissue fractions."""
    t1 = nib.load(folder / "t1.nii.gz")
    fractions = (nib.load(folder / f"pve_{key}.nii.gz").get_fdata() for key in ("csf", "gm", "wm"))
    levels = BRIGHTNESS["flair"][CSF : WHITE + 1]
    clean = sum(level * fraction / 255 for level, fraction in zip(levels, fractions, strict=True))
    flair = noisy(biased(clean, 0.25), 100 * noise, seed) * (np.asarray(t1.dataobj) > 0)
    return nib.Nifti1Image(np.float32(flair), t1.affine)

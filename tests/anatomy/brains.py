"""A small synthetic brain: a folded cortex in a shell of CSF, with one ventricle off centre."""

from functools import cache

import nibabel as nib
import numpy as np

SHAPE = (58, 70, 52)
AFFINE = np.array([[2.0, 0, 0, -57], [0, 2, 0, -80], [0, 0, 2, -40], [0, 0, 0, 1]])

# Of CSF, grey and white matter.
LEVELS = {"t1": (30, 75, 100), "t2": (250, 110, 80), "pd": (115, 97, 78), "flair": (15, 100, 78)}


@cache
def fractions():
    """The true fractions, (3, *SHAPE), from a grid twice as fine; 0 outside the brain."""
    x, y, z = np.ix_(*(np.linspace(-1.12, 1.12, 2 * size) for size in SHAPE))
    radius = np.sqrt(x**2 + y**2 + z**2)
    folds = np.sin(9 * x + 1) * np.sin(10 * y) + np.sin(8 * z + 2) * np.cos(7 * y)
    tissue = np.where(radius < 0.69 + 0.08 * folds, 2, np.where(radius < 0.93 + 0.03 * folds, 1, 0))
    tissue[(x - 0.2) ** 2 + (y / 2) ** 2 + (z - 0.1) ** 2 < 0.03] = 0
    blocks = [length for size in SHAPE for length in (size, 2)]
    shares = np.array([(tissue == k).reshape(blocks).mean(axis=(1, 3, 5)) for k in range(3)])
    shares = shares * (radius.reshape(blocks).mean(axis=(1, 3, 5)) < 1)
    shares.flags.writeable = False
    return shares


def mask():
    return fractions().any(axis=0)


def labels():
    return np.where(mask(), fractions().argmax(axis=0) + 1, 0).astype(np.uint8)


def gain(strength):
    """A field that runs from about 1 - strength / 2 to 1 + strength / 2."""
    x, y, z = np.ix_(*(np.linspace(-1, 1, size) for size in SHAPE))
    return 1 + strength * (0.35 * x - 0.3 * z + 0.3 * (0.3 - y**2))


def values(contrast="t1", noise=3.0, bias=0.0, seed=0):
    clean = np.tensordot(LEVELS[contrast], fractions(), 1) * gain(bias)
    noisy = np.abs(clean + np.random.default_rng(seed).normal(0, noise, SHAPE))
    return np.where(mask(), noisy, 0).astype(np.float32)


def nifti(array, affine=AFFINE):
    return nib.Nifti1Image(np.asarray(array), affine)


def scan(*arguments, **options):
    return nifti(values(*arguments, **options))


def accuracy(found, truth=None):
    """The share of the voxels that are clearly one tissue which have its label."""
    truth = fractions() if truth is None else truth
    clear = truth.max(axis=0) > 0.6
    return np.mean(found[clear] == truth.argmax(axis=0)[clear] + 1)

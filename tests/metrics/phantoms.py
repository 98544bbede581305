"""Label images, their files, simulated raters, and slow scores to check the fast ones against."""

import nibabel
import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist


def blobs(shape, n_labels, seed=0, sigma=2.0):
    """Smooth regions of equal size, labelled from 0 to `n_labels`."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), sigma)
    edges = np.quantile(field, np.arange(1, n_labels + 1) / (n_labels + 1))
    return np.digitize(field, edges).astype(np.min_scalar_type(n_labels))


def careless(truth, share, seed):
    """A rater who picks a label at random at this share of the voxels."""
    random = np.random.default_rng(seed)
    guesses = random.integers(0, truth.max() + 1, truth.shape, truth.dtype)
    return np.where(random.random(truth.shape) < share, guesses, truth)


def unsteady(truth, voxels, seed):
    """A rater whose outlines wander smoothly, by this many voxels along each axis."""
    noise = np.random.default_rng(seed).standard_normal((truth.ndim, *truth.shape), np.float32)
    drift = ndimage.gaussian_filter(noise, (0, *[3] * truth.ndim))
    places = np.indices(truth.shape, np.float32) + drift * (voxels / drift.std())
    return ndimage.map_coordinates(truth, places, order=0, mode="nearest")


def save_volume(path, labels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    affine = np.eye(4) if affine is None else affine
    nibabel.save(nibabel.Nifti1Image(labels, affine, dtype=labels.dtype), path)
    return path


def save_raster(path, bands, *, pixel=30, west=500_000, **profile):
    import rasterio

    bands = bands.reshape(-1, *bands.shape[-2:])
    count, height, width = bands.shape
    transform = rasterio.Affine(pixel, 0, west, 0, -pixel, 4_000_000)
    shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", crs="EPSG:32633", transform=transform, **shape, **profile) as out:
        out.write(bands)
    return path


def naive_distances(first, second, steps, tolerance):
    """Hausdorff, HD95, ASSD and surface Dice of two masks, from every pair of surface voxels."""
    one, other = (np.argwhere(m & ~ndimage.binary_erosion(m)) @ steps.T for m in (first, second))
    pairs = cdist(one, other)
    directed = pairs.min(axis=1), pairs.min(axis=0)
    pooled = np.concatenate(directed)
    hd95 = max(np.percentile(distances, 95) for distances in directed)
    return pooled.max(), hd95, pooled.mean(), (pooled <= tolerance + 1e-6).mean()

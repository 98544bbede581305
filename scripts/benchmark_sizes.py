"""Every public operation on a tiny, a usual and a ten times larger input, beside a peer.

    python scripts/benchmark_sizes.py [tables] [volumes] [commands]

No default was tuned on these shapes, types and settings. `volumes` and `commands` enlarge the
sample brain, and need no evaluation data.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import SimpleITK as sitk
from benchmark_engine import blobs
from scipy import ndimage
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from timing import best_command, best_seconds, run_sections

import fcmseg

SAMPLES = Path(__file__).parents[1] / "data_samples"
ROWS = (200, 300_000, 3_000_000)
VOXELS = (4, 1.08, 0.5)  # mm


def compare(sizes, operations):
    """`operations(size)` gives each name two calls, ours and a peer's."""
    cells = {}
    for size in sizes:
        for name, calls in operations(size).items():
            times = [1e3 * best_seconds(call, 2 if size == sizes[-1] else 4) for call in calls]
            cells.setdefault(name, []).append(" / ".join(f"{float(f'{t:.2g}'):g}" for t in times))
    print(f"\n{'ms, fcmseg / peer':44}", *(f"{size:>16,}" for size in sizes))
    for name, row in cells.items():
        print(f"{name:44}", *(f"{cell:>16}" for cell in row))


def table_operations(n_rows):
    samples = blobs(n_rows, 7, 5, seed=11)[0]
    columns = np.asfortranarray(samples, np.float64)
    whole = (100 * blobs(n_rows, 2, 11, seed=12)[0]).astype(np.int16)
    ours, peer = fcmseg.FuzzyCMeans(5).fit(samples), KMeans(5, random_state=0).fit(samples)

    def fits(data, count, **options):
        both = fcmseg.FuzzyCMeans(count, **options), KMeans(count, random_state=0)
        return [partial(model.fit, data) for model in both]

    return {
        "fit, 7 float32 features / KMeans": fits(samples, 5),
        "fit, float64 by column, m = 1.4 / KMeans": fits(columns, 5, m=1.4),
        "fit, int16, 11 clusters, m = 2.5 / KMeans": fits(whole, 11, m=2.5),
        "predict / KMeans": [partial(model.predict, samples) for model in (ours, peer)],
        "transform / KMeans": [partial(model.transform, samples) for model in (ours, peer)],
        "validity / a sampled silhouette": [
            partial(fcmseg.validity, samples, ours.membership_, ours.cluster_centers_),
            partial(silhouette_score, samples, ours.labels_, sample_size=min(n_rows, 5000)),
        ],
        "profile / sorting the memberships": [
            partial(fcmseg.profile, ours.membership_),
            partial(np.sort, ours.membership_),
        ],
    }


def enlarged(voxel):
    """The sample brain, with noise, and its labels, in voxels of this size."""
    scan, truth = (nib.load(SAMPLES / f"brain_{name}.nii.gz") for name in ("t1", "labels"))
    labels = ndimage.zoom(np.asarray(truth.dataobj).T, 2 / voxel, order=0).T
    values = ndimage.zoom(scan.get_fdata(dtype=np.float32).T, 2 / voxel, order=1).T
    values += 0.02 * values.max() * np.random.default_rng(0).standard_normal(values.shape, "f4")
    affine = np.diag([voxel, voxel, voxel, 1])
    return [nib.Nifti1Image(one, affine) for one in (np.abs(values) * (labels > 0), labels)]


def volume_operations(folder, voxel):
    scan, truth = enlarged(voxel)
    nib.save(scan, path := folder / f"{voxel}.nii.gz")
    values, labels = (np.asarray(one.dataobj) for one in (scan, truth))
    raters = [np.roll(labels, 1, axis) for axis in range(3)]
    as_itk = [sitk.GetImageFromArray(one.T) for one in raters]
    result = fcmseg.segment_brain(scan)

    def k_means(count):
        return KMeans(count, random_state=0).fit(values[values > 0][:, None])

    def save_with_nibabel():
        for number, one in enumerate([result.labels, *result.probabilities]):
            nib.save(nib.Nifti1Image(one, scan.affine), folder / f"peer{number}.nii.gz")

    return {
        "load / nibabel": [lambda: fcmseg.load(path).data, lambda: nib.load(path).dataobj[...]],
        "segment_brain / KMeans on the voxels": [
            lambda: fcmseg.segment_brain(scan).probabilities,
            partial(k_means, 3),
        ],
        "segment, 5 classes / KMeans on the voxels": [
            lambda: fcmseg.segment(scan, 5).probabilities,
            partial(k_means, 5),
        ],
        "save, with the picture / nibabel, without": [
            partial(result.save, folder / f"out{voxel}", overwrite=True),
            save_with_nibabel,
        ],
        "dice / SimpleITK": [
            partial(fcmseg.dice, *raters[:2]),
            partial(sitk.LabelOverlapMeasuresImageFilter().Execute, *as_itk[:2]),
        ],
        "score / one Hausdorff distance, SimpleITK": [
            partial(fcmseg.score, *raters[:2]),
            partial(sitk.HausdorffDistanceImageFilter().Execute, *as_itk[:2]),
        ],
        "fuse / SimpleITK's STAPLE": [
            lambda: fcmseg.fuse(raters).labels,
            partial(sitk.MultiLabelSTAPLE, as_itk),
        ],
    }


def tables():
    compare(ROWS, table_operations)


def volumes():
    with tempfile.TemporaryDirectory() as folder:
        compare(VOXELS, partial(volume_operations, Path(folder)))


def command_lines(folder, voxel, n_rows):
    scan, labels, other = (folder / f"{name}{voxel}.nii.gz" for name in ("t1", "truth", "other"))
    image, truth = enlarged(voxel)
    moved = nib.Nifti1Image(np.roll(truth.dataobj, 1, 0), truth.affine)
    for one, path in ((image, scan), (truth, labels), (moved, other)):
        nib.save(one, path)
    table = folder / f"rows{n_rows}.csv"
    pd.DataFrame(blobs(n_rows, 7, 5)[0], columns=list("abcdefg")).to_csv(table, index=False)
    output = ["-o", folder / "out", "--overwrite", "-q"]
    return [
        ["info", scan],
        ["brain", scan, *output],
        ["segment", scan, "-c", 5, *output],
        ["score", other, labels],
        ["fuse", labels, other, other, *output],
        ["cluster", table, "-c", 5, *output],
    ]


def commands():
    print(f"\n{'whole command':16}", *(f"{h:>16}" for h in ("first run", "tiny", "usual", "large")))
    with tempfile.TemporaryDirectory() as folder:
        sizes = [command_lines(Path(folder), *size) for size in zip(VOXELS, ROWS, strict=True)]
        for lines in zip(*sizes, strict=True):
            os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
            runs = [best_command(*lines[0], repeats=1)]
            runs += [best_command(*line, repeats=2) for line in lines]
            print(f"{lines[0][0]:16}", *(f"{s:6.1f} s {mb:4.0f} MB" for s, mb in runs), flush=True)


if __name__ == "__main__":
    run_sections(tables, volumes, commands)

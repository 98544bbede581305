"""Time scoring and fusion beside MedPy, NumPy and SimpleITK, and check that they agree.

Usage: python scripts/benchmark_scoring.py [brain] [dice] [atlas] [scene] [fuse]
Needs MedPy, and FCMSEG_DATA.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from timing import best_command, best_seconds, evaluation_data, run_sections

import fcmseg

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.metrics.phantoms import careless, save_raster, save_volume, unsteady

SCENE_SIDE = 10_980  # a Sentinel-2 tile


def report(name, seconds, peer=None, peer_seconds=None):
    versus = f"  {peer} {1000 * peer_seconds:.1f} ms, {peer_seconds / seconds:.1f}x" if peer else ""
    print(f"{name:44}{1000 * seconds:10.1f} ms{versus}", flush=True)


def brain_pair(case="brainweb_1mm_n3_b20"):
    """A brain's true labels, and those that thresholds of its T1 give."""
    folder = evaluation_data() / "mri/simulated" / case
    t1, truth = (np.asarray(nibabel.load(folder / f"{n}.nii.gz").dataobj) for n in ("t1", "labels"))
    means = np.array([t1[truth == label].mean() for label in (1, 2, 3)])
    guess = (np.digitize(t1, (means[1:] + means[:-1]) / 2) + 1) * (t1 > 0)
    return np.asfortranarray(guess, np.uint8), truth


def brain():
    from medpy.metric import binary

    guess, truth = brain_pair()
    start = time.perf_counter()
    measures = binary.dc, binary.hd95, binary.assd
    theirs = [[measure(guess == k, truth == k) for measure in measures] for k in (1, 2, 3)]
    medpy = time.perf_counter() - start
    ours = [(row.dice, row.assd) for row in fcmseg.score(guess, truth).labels.values()]
    np.testing.assert_allclose(ours, np.array(theirs)[:, [0, 2]], rtol=1e-9)
    seconds = best_seconds(partial(fcmseg.score, guess, truth))
    report("all scores, 1 mm brain", seconds, "MedPy", medpy)
    apart = np.asfortranarray(np.roll(guess, 40, axis=0))
    report("the same, 40 mm apart", best_seconds(partial(fcmseg.score, apart, truth), 2))
    with tempfile.TemporaryDirectory() as folder:
        files = [save_volume(Path(folder, f"{i}.nii.gz"), v) for i, v in enumerate((guess, truth))]
        seconds, megabytes = best_command("score", *files)
    report(f"the whole command ({megabytes:.0f} MB)", seconds)


def numpy_dice(guess, truth, labels):
    """NumPy at its quickest: it is told the labels, and counts rather than sums."""
    dice = {}
    for label in labels:
        one, other = guess == label, truth == label
        sizes = np.count_nonzero(one) + np.count_nonzero(other)
        dice[label] = 2 * np.count_nonzero(one & other) / sizes
    return dice


def compare_dice(name, guess, truth, repeats):
    ours = partial(fcmseg.dice, guess, truth)
    theirs = partial(numpy_dice, guess, truth, list(ours()))
    assert ours() == theirs()
    report(name, best_seconds(ours, repeats), "NumPy", best_seconds(theirs, repeats))


def dice():
    pair = brain_pair()
    for dtype in ("uint8", "int16", "int32", "int64", "float64"):
        compare_dice(f"Dice, 1 mm brain, {dtype}", *(x.astype(dtype) for x in pair), 30)
    compare_dice("Dice, 2 mm brain, uint8", *brain_pair("brainweb_2mm_n7_b20"), 30)


def atlas():
    """Each tissue cut into cubes: the time should follow the surfaces, not the label count."""
    guess, truth = brain_pair()
    for side in (64, 24):
        cubes = np.indices(truth.shape) // side
        offsets = 3 * np.ravel_multi_index(cubes, cubes.max(axis=(1, 2, 3)) + 1)
        pair = [np.asfortranarray((x + offsets) * (x > 0), np.int16) for x in (guess, truth)]
        count = len(fcmseg.dice(*pair))
        compare_dice(f"Dice, {count} labels", *pair, 2)
        report(f"all scores, {count} labels", best_seconds(partial(fcmseg.score, *pair), 3))


def scene():
    random = np.random.default_rng(0)
    field = ndimage.gaussian_filter(random.standard_normal((SCENE_SIDE // 10,) * 2), 3)
    fields = np.digitize(field, np.quantile(field, np.arange(1, 6) / 6)).astype(np.uint8) + 1
    truth = fields.repeat(10, axis=0).repeat(10, axis=1)
    plots = (random.random(fields.shape) < 0.001).repeat(10, axis=0).repeat(10, axis=1)
    guess = np.roll(truth, 3, axis=1)
    guess.flat[random.integers(0, guess.size, guess.size // 100)] = 1
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "zstd", "nodata": 0}
    with tempfile.TemporaryDirectory() as folder:
        predicted = save_raster(Path(folder, "guess.tif"), guess, **layout)
        for name, labels in (("sparse", truth * plots), ("full", truth)):
            reference = save_raster(Path(folder, f"{name}.tif"), labels, **layout)
            seconds, megabytes = best_command("score", predicted, reference, repeats=1)
            report(f"scene command, {name} reference ({megabytes:.0f} MB)", seconds)


def fuse():
    _, truth = brain_pair()
    panels = {
        "random errors": (careless, (0.05, 0.1, 0.15, 0.2, 0.3)),
        "wandering outlines": (unsteady, (0.6, 0.8, 1.0, 1.3, 1.6)),
        "wandering, one far the best": (unsteady, (0.3, 0.8, 1.0, 1.3, 1.6)),
    }

    def mean_dice(labels):
        return np.mean([fcmseg.dice(labels, truth)[label] for label in (1, 2, 3)])

    for name, (simulate, errors) in panels.items():
        raters = [np.asfortranarray(simulate(truth, e, seed)) for seed, e in enumerate(errors)]
        images = [sitk.GetImageFromArray(rater.T) for rater in raters]
        start = time.perf_counter()
        theirs = sitk.GetArrayFromImage(sitk.MultiLabelSTAPLE(images)).T
        peer = time.perf_counter() - start
        seconds = best_seconds(lambda raters=raters: fcmseg.fuse(raters).probabilities, 2)
        report(f"fusion, {name}", seconds, "SimpleITK", peer)
        result, skills = fcmseg.fuse(raters), [mean_dice(rater) for rater in raters]
        order = np.argsort([rater.reliability for rater in result.raters])
        print(
            f"    Dice {mean_dice(result.labels):.4f}, SimpleITK {mean_dice(theirs):.4f}, "
            f"best rater {max(skills):.4f}; order recovered: {(order == np.argsort(skills)).all()}"
        )


if __name__ == "__main__":
    run_sections(brain, dice, atlas, scene, fuse)

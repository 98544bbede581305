"""Accuracy, time and memory of `fcmseg brain`, beside N4 + Atropos.

    FCMSEG_DATA=... python scripts/benchmark_brain.py [SECTION...] [--peer n4 tuned] [--cache DIR]

The peers need ANTsPy, and take half a minute or more a case; `--cache` keeps their maps. Their
speed is always measured afresh.
"""

import argparse
import tempfile
import warnings
import zlib
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from timing import best_command, best_seconds, evaluation_data

import fcmseg

SAMPLES = Path(__file__).parents[1] / "data_samples"
TISSUES = ("csf", "gm", "wm")
# Levels of CSF, grey and white matter.
CONTRASTS = {"t2": (300, 110, 80), "pd": (110, 95, 78), "flair": (15, 100, 80)}


def load(path):
    image = nib.squeeze_image(nib.load(path))
    return nib.Nifti1Image(np.asanyarray(image.dataobj), image.affine)


def read(path):
    return np.asanyarray(load(path).dataobj)


def ours(image, **options):
    return fcmseg.segment_brain(image, **options).probabilities


def atropos(image, setting):
    """The peer's maps: after N4 ("n4"), after denoising and a shorter N4 ("tuned"), or "alone"."""
    import ants

    values = np.asanyarray(image.dataobj).astype(np.float32)
    spacing = [float(size) for size in image.header.get_zooms()]
    scan = ants.from_numpy(values, spacing=spacing)
    mask = ants.from_numpy((values > 0).astype(np.float32), spacing=spacing)
    if setting == "tuned":
        levels = {"iters": [50, 50], "tol": 1e-7}
        scan = ants.n4_bias_field_correction(
            ants.denoise_image(scan, mask), mask, convergence=levels
        )
    elif setting == "n4":
        scan = ants.n4_bias_field_correction(scan, mask)
    found = ants.atropos(a=scan, x=mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
    return np.array([one.numpy() for one in found["probabilityimages"]])


def cached(folder, setting, image):
    if folder is None:
        return atropos(image, setting)
    path = folder / f"{setting}_{zlib.crc32(np.asanyarray(image.dataobj).tobytes()):08x}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, maps=atropos(image, setting))
    return np.load(path)["maps"]


def dice(maps, labels):
    found = np.where(maps.any(axis=0), maps.argmax(axis=0) + 1, 0)
    scores = fcmseg.dice(found, np.rint(labels).astype(np.uint8))
    return np.array([scores[label] for label in (1, 2, 3)])


def volume_errors(maps, truth):
    """Of grey and white matter, in per cent."""
    return [100 * (maps[k].sum(dtype=float) / truth[k].sum(dtype=float) - 1) for k in (1, 2)]


def true_fractions(case):
    return np.array([read(case / f"pve_{tissue}.nii.gz") for tissue in TISSUES]) / np.float32(255)


def degraded(values, noise, bias, seed):
    """With a smooth random field that spans `bias`, and Rician `noise` against bright tissue."""
    rng, inside = np.random.default_rng(seed), values > 0
    axes = np.ix_(*(np.linspace(-1.2, 1.2, size) for size in values.shape))
    waves = sum(
        np.cos(sum(rng.normal(0, 0.9) * axis for axis in axes) + rng.uniform(0, 2 * np.pi))
        for _ in range(6)
    )
    gain = 1 + bias * ((waves - waves[inside].min()) / np.ptp(waves[inside]) - 0.5)
    real, imaginary = rng.normal(0, noise * np.quantile(values[inside], 0.85), (2, *values.shape))
    return np.where(inside, np.hypot(values * gain + real, imaginary), 0).astype(np.float32)


def row(*cells):
    texts = (cell if isinstance(cell, str) else f"{cell:.4g}" for cell in cells)
    print(f"{next(texts):34}", *(f"{text:>9}" for text in texts), flush=True)


def simulated(mri, methods):
    row("", "Dice CSF", "GM", "WM", "mean", "RMSE", "GM vol %", "WM vol %")
    for name, method in methods.items():
        means = []
        for case in sorted((mri / "simulated").iterdir()):
            maps, labels = method(load(case / "t1.nii.gz")), read(case / "labels.nii.gz")
            scores, errors = dice(maps, labels), []
            if (case / "pve_gm.nii.gz").exists():
                truth = true_fractions(case) * (labels > 0)
                rmse = np.sqrt(np.square(maps - truth)[:, labels > 0].mean())
                errors = [rmse, *np.round(volume_errors(maps, truth), 1)]
            means.append(scores.mean())
            row(f"{name}: {case.name}", *scores, scores.mean(), *errors)
        row(f"{name}: mean", "", "", "", np.mean(means))


def unbiased(mri, _):
    row("images with no added field", "mean Dice", "--no-bias")
    cases = {
        "MNI sample": (load(SAMPLES / "brain_t1.nii.gz"), read(SAMPLES / "brain_labels.nii.gz"))
    }
    for case in sorted(path.parent for path in mri.glob("simulated/*/pve_wm.nii.gz")):
        labels, truth = read(case / "labels.nii.gz"), true_fractions(case)
        mixed = truth / truth.sum(axis=0).clip(1e-6) * (labels > 0)
        values = degraded(np.tensordot((30, 75, 100), mixed, 1), 0.05, 0, 0)
        cases[case.name.split("_n")[0]] = (
            nib.Nifti1Image(values, load(case / "t1.nii.gz").affine),
            labels,
        )
    for name, (scan, labels) in cases.items():
        row(name, *(dice(ours(scan, bias=bias), labels).mean() for bias in (True, False)))


def ibsr(mri, methods):
    print("These labels call the CSF in the sulci grey matter, which holds down both Dice scores.")
    row("", "Dice CSF", "GM", "WM", "CSF share")
    for name, method in (methods | {"no bias": partial(ours, bias=False)}).items():
        rows = []
        for case in sorted((mri / "ibsr").iterdir()):
            maps = method(load(case / "t1.nii.gz"))
            share = np.mean(maps.argmax(axis=0)[maps.any(axis=0)] == 0)
            rows.append([*dice(maps, read(case / "labels.nii.gz")), share])
            row(f"{name}: {case.name}", *rows[-1])
        row(f"{name}: mean", *np.mean(rows, axis=0))


def stability(mri, methods):
    print("Change of volume after adding 5 % noise and a 30 % field to a real scan.")
    row("", "GM %", "WM %")
    scans = sorted(mri.glob("ibsr/*/t1.nii.gz")) + sorted(mri.glob("ms/*/t1.nii.gz"))
    for name, method in methods.items():
        changes = []
        for seed, path in enumerate([*scans, mri / "fast/t1.nii.gz"]):
            scan = load(path)
            values = np.asanyarray(scan.dataobj).clip(0)
            before, after = (
                method(nib.Nifti1Image(one, scan.affine))
                for one in (values, degraded(values, 0.05, 0.3, seed))
            )
            changes.append(volume_errors(after, before))
            row(f"{name}: {path.parent.name}", *np.round(changes[-1], 1))
        row(f"{name}: mean size", *np.abs(changes).mean(axis=0).round(1))


def fast(mri, methods):
    row("against FSL FAST", "Dice GM", "WM", "GM vol %", "WM vol %")
    scan = load(mri / "fast/t1.nii.gz")
    grey, white = (read(mri / f"fast/pve_{tissue}.nii.gz") for tissue in TISSUES[1:])
    theirs = np.array([1 - grey - white, grey, white]) * (np.asanyarray(scan.dataobj) > 0)
    labels = np.where(theirs.any(axis=0), theirs.argmax(axis=0) + 1, 0)
    for name, method in methods.items():
        maps = method(scan)
        row(name, *dice(maps, labels)[1:], *np.round(volume_errors(maps, theirs), 1))


def contrasts(mri, _):
    row("", "Dice CSF", "GM", "WM", "mean")
    head = mri / "whole_head/brainweb"
    labels = read(head / "labels.nii.gz")
    for names in (["t1"], ["t2"], ["pd"], ["t1", "t2"], ["t2", "pd"], ["t1", "t2", "pd"]):
        scores = dice(ours([head / f"{name}.nii.gz" for name in names], mask=labels), labels)
        row(f"BrainWeb {' + '.join(names)}", *scores, scores.mean())

    case = mri / "simulated/subject04_n3_b20"
    scan, truth = load(case / "t1.nii.gz"), true_fractions(case)
    labels, t1 = read(case / "labels.nii.gz"), scan.get_fdata(dtype=np.float32)
    mixed = truth / truth.sum(axis=0).clip(1e-6) * (labels > 0)
    variants = {"z-scored": (t1 - t1.mean()) / t1.std()}
    variants["z-scored in the brain"] = (t1 - t1[t1 > 0].mean()) / t1[t1 > 0].std() * (t1 > 0)
    for name, levels in CONTRASTS.items():
        variants[f"as {name}"] = degraded(np.tensordot(levels, mixed, 1), 0.04, 0.4, 0)
    for name, values in variants.items():
        scores = dice(ours(nib.Nifti1Image(values, scan.affine)), labels)
        row(f"subject04 {name}", *scores, scores.mean())

    slabs = mixed[..., :180].reshape(*mixed.shape[:3], 60, 3).sum(axis=-1)
    slabs = slabs / 3 * (slabs.sum(axis=0) > 2.99)
    values = degraded(np.tensordot((30, 75, 100), slabs, 1), 0.03, 0.3, 0)
    maps = ours(nib.Nifti1Image(values, scan.affine @ np.diag([1, 1, 3, 1])))
    scores = dice(maps, np.where(values > 0, slabs.argmax(axis=0) + 1, 0))
    row("subject04 in 3 mm slices", *scores, scores.mean())


def speed(mri, methods):
    path = mri / "simulated/brainweb_1mm_n3_b20/t1.nii.gz"
    scan = load(path)
    row("1 mm stripped brain", "seconds", "MB")
    row("in memory", best_seconds(lambda: ours(scan)))
    row("whole command", *command(path))
    for setting in list(methods)[1:]:
        row(f"{setting} + Atropos, in memory", best_seconds(partial(atropos, scan, setting), 1))


def growth(mri, _):
    row("whole command", "seconds", "MB", "x time", "x memory")
    for name in ("simulated/brainweb_1mm_n3_b20", "whole_head/brainweb"):
        scan = load(mri / name / "t1.nii.gz")
        values = np.kron(np.asanyarray(scan.dataobj), np.ones((2, 2, 2), np.int16))
        fine = nib.Nifti1Image(values.astype(np.int16), scan.affine @ np.diag([0.5, 0.5, 0.5, 1]))
        with tempfile.TemporaryDirectory() as folder:
            fine.to_filename(f"{folder}/fine.nii.gz")
            usual, large = map(command, (mri / name / "t1.nii.gz", f"{folder}/fine.nii.gz"))
        row(f"{Path(name).parent}, 1 mm", *usual)
        row(f"{Path(name).parent}, 0.5 mm", *large, *np.divide(large, usual).round(1))


def command(path):
    with tempfile.TemporaryDirectory() as folder:
        return best_command("brain", path, "-o", folder, "-q", "--overwrite")


SECTIONS = {
    one.__name__: one
    for one in (simulated, unbiased, ibsr, stability, fast, contrasts, speed, growth)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--peer", nargs="+", default=[], choices=["n4", "tuned", "alone"])
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' maps")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fcmseg.FcmsegWarning)
    peers = {setting: partial(cached, arguments.cache, setting) for setting in arguments.peer}
    for section in arguments.sections:
        print(f"\n== {section}")
        SECTIONS[section](evaluation_data() / "mri", {"fcmseg": ours} | peers)


if __name__ == "__main__":
    main()

"""Measure brain extraction and lesion finding.

Usage: python scripts/benchmark_head.py [accuracy] [stress] [speed] [lesions]
Needs FCMSEG_DATA.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from timing import best_command, best_seconds, evaluation_data, run_sections

import fcmseg
from fcmseg.anatomy.extraction.find import find_brain

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.anatomy import heads

MRI = evaluation_data() / "mri"
BRAINWEB, COLIN = MRI / "whole_head/brainweb", MRI / "whole_head/colin27"
MILLIMETRE = (1, 1, 1)


def read(path):
    return np.asarray(nib.load(path).dataobj)


def accuracy():
    truth = BRAINWEB / "labels.nii.gz"
    for contrasts in (["t1"], ["t2"], ["pd"], ["t1", "t2", "pd"]):
        paths = [BRAINWEB / f"{contrast}.nii.gz" for contrast in contrasts]
        found, given = (
            fcmseg.dice(fcmseg.segment_brain(paths, mask).labels, truth) for mask in (None, truth)
        )
        gaps = (f"{found[k]:.4f} ({found[k] - given[k]:+.4f})" for k in (2, 3))
        print("BrainWeb {}: GM {}, WM {} against the masked run".format("+".join(contrasts), *gaps))
    clinical = fcmseg.segment_brain(MRI.parent / "formats/dicom/mr_t1_sagittal")
    volumes = (f"{clinical.names[code]} {size.amount:.0f}" for code, size in clinical.sizes.items())
    print(f"Clinical DICOM head, mL: {', '.join(volumes)}")


def stress():
    """Colin27's given mask is tight, so 10 mm beyond it is past the CSF and the skull."""
    head, given = np.float32(read(COLIN / "t1.nii.gz")), read(COLIN / "mask.nii.gz") > 0
    zones = np.uint8(np.select([given, ndimage.distance_transform_edt(~given) > 10], [1, 2]))
    cases = {
        "as it is": (head, zones, MILLIMETRE),
        "threefold bias": (heads.biased(head), zones, MILLIMETRE),
        "9 % noise": (heads.noisy(head, 0.09 * np.quantile(head[given], 0.8)), zones, MILLIMETRE),
        "5 mm slices": (
            heads.thickened(head, 5),
            heads.thickened(zones, 5, labels=True),
            (1, 1, 5),
        ),
        "turned about three axes": (heads.rotated(head, 1), heads.rotated(zones, 0), MILLIMETRE),
        "one hemisphere": (head[:90], zones[:90], MILLIMETRE),
        "a 50 mm slab": (head[:, :, 70:120], zones[:, :, 70:120], MILLIMETRE),
    }
    for name, (values, zone, spacing) in cases.items():
        mask = find_brain(values, spacing).mask
        beyond = np.sum(mask & (zone == 2)) * np.prod(spacing) / 1000
        held = mask[zone == 1].mean()
        print(f"Colin27, {name}: holds {held:.2%} of the mask, {beyond:.1f} mL over 10 mm beyond")


def speed():
    images = MRI / "simulated/brainweb_1mm_n3_b20/t1.nii.gz", BRAINWEB / "t1.nii.gz"
    with tempfile.TemporaryDirectory() as folder:
        options = ("-q", "--overwrite", "-o", folder)
        stripped, whole = (best_command("brain", path, *options, repeats=5)[0] for path in images)
    print(f"fcmseg brain: stripped {stripped:.2f} s, head {whole:.2f} s, {whole / stripped:.2f}x")
    stripped, whole = (best_seconds(partial(find_brain, read(p), MILLIMETRE), 3) for p in images)
    print(f"find_brain: stripped {1000 * stripped:.0f} ms, head {1000 * whole:.0f} ms")


def lesions():
    for patient in sorted((MRI / "ms").iterdir()):
        result = fcmseg.segment_brain(
            [patient / "t1.nii.gz", patient / "flair.nii.gz"], lesions=True
        )
        found, truth = result.labels == 4, read(patient / "lesion.nii.gz") > 0
        pieces, count = ndimage.label(truth, np.ones((3, 3, 3)))
        print(
            f"{patient.name}: Dice {fcmseg.dice(found, truth)[1]:.3f}, {found.sum() / 1000:.1f} mL "
            f"for {truth.sum() / 1000:.1f}, touches {len(set(pieces[found & truth]))} of {count}"
        )
    for folder in sorted(path.parent for path in MRI.glob("simulated/*/pve_wm.nii.gz")):
        scans = (
            [folder / "t1.nii.gz", heads.healthy_flair(folder, noise)] for noise in (0.03, 0.07)
        )
        sizes = (fcmseg.segment_brain(scan, lesions=True).sizes[4].amount for scan in scans)
        print("{}, no lesion: {:.3f} mL at 3 % noise, {:.3f} at 7 %".format(folder.name, *sizes))


if __name__ == "__main__":
    run_sections(accuracy, stress, speed, lesions)

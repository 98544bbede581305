"""Rebuild the sample brain and its labels from the MNI ICBM152 template in nilearn's wheel.

pip install nilearn && python scripts/make_sample_brain.py
"""

from importlib.resources import files
from pathlib import Path

import nibabel as nib
import numpy as np

SAMPLES = Path(__file__).parents[1] / "data_samples"
TEMPLATE = "datasets/data/mni_icbm152_{}_tal_nlin_sym_09a_converted.nii.gz"
FULL_SCALE = 255  # how the template stores a probability of 1

# Index of a 2 mm voxel -> index of the centre of the eight 1 mm voxels that it replaces.
HALVING = nib.affines.from_matvec(2 * np.eye(3), [0.5, 0.5, 0.5])


def template(name):
    return nib.load(str(files("nilearn") / TEMPLATE.format(name)))


def halved(values):
    """The mean of each 2 x 2 x 2 block. An odd last plane, which is empty, is left out."""
    x, y, z = (length // 2 for length in values.shape)
    return values[: 2 * x, : 2 * y, : 2 * z].reshape(x, 2, y, 2, z, 2).mean(axis=(1, 3, 5))


def save(name, values, affine):
    image = nib.Nifti1Image(values.astype(np.uint8), affine)
    image.set_sform(affine, "mni")
    image.set_qform(affine, "mni")
    image.header.set_xyzt_units("mm")
    image.to_filename(SAMPLES / name)


def main():
    t1 = template("t1")
    inside = t1.get_fdata() > 0
    share = halved(inside)
    brain = share >= 0.5

    def brain_mean(values):
        """Averaged over the brain alone, so that the empty background darkens no edge."""
        return np.divide(halved(values * inside), share, out=np.zeros_like(share), where=brain)

    grey, white = (brain_mean(template(name).get_fdata()) / FULL_SCALE for name in ("gm", "wm"))
    labels = brain * (1 + np.argmax([1 - grey - white, grey, white], axis=0))
    save("brain_t1.nii.gz", brain_mean(t1.get_fdata()).round(), t1.affine @ HALVING)
    save("brain_labels.nii.gz", labels, t1.affine @ HALVING)


if __name__ == "__main__":
    main()

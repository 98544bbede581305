"""`segment_brain`: CSF, grey and white matter from MR images."""

import logging
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fcmseg.anatomy.checks import Check, check_tissues
from fcmseg.anatomy.contrast import Contrast
from fcmseg.anatomy.extraction.bone import without_bone
from fcmseg.anatomy.extraction.find import Brain, find_brain
from fcmseg.anatomy.tissues import Tissues, fit_tissues
from fcmseg.errors import FcmsegWarning, InputError, OptionError
from fcmseg.io.image import Image
from fcmseg.io.load import Source
from fcmseg.io.registration import misaligned_channels
from fcmseg.jobs import brain_inputs as inputs
from fcmseg.jobs.brain_inputs import Crop, channels_of
from fcmseg.jobs.maps import Class, held
from fcmseg.jobs.result import Segmentation
from fcmseg.spatial.bias import zero_level

TISSUES = (Class(1, "csf", "CSF"), Class(2, "gm", "Grey matter"), Class(3, "wm", "White matter"))
LESION = Class(4, "lesion", "Lesion")

_log = logging.getLogger("fcmseg")


def segment_brain(
    image: Source,
    mask: Source | None = None,
    contrast: str | Sequence[str] | None = None,
    lesions: bool = False,
    *,
    reference: Source | None = None,
    priors: Sequence[Source] | None = None,
    smoothing: bool = True,
    bias: bool = True,
    save_bias: bool = False,
    resample: bool = False,
    register: bool = False,
    volume: int | Sequence[int] | None = None,
    random_state: int = 0,
) -> Segmentation:
    """Segment a brain into CSF (1), grey matter (2) and white matter (3).

    The maps are each tissue's fraction of a voxel, and `sizes` their sums in mL. `centers` holds
    the level of each pure tissue, once the bias field is removed.

    Parameters
    ----------
    image
        A path, an Image or a nibabel image, with or without the skull; or a list of them, for
        several contrasts of one head.
    mask
        The brain with its CSF. By default it is found in the image.
    contrast
        "t1", "t2", "pd" or "flair" for each image. By default it is told from the anatomy.
    lesions
        Also find white-matter lesions (4). One of the images must be a FLAIR.
    reference
        Labels to score the result against.
    priors
        An atlas's maps of CSF, grey and white matter, already registered to the image.
    smoothing, bias
        Remove noise, and a bias field. Each does as much as the image needs, so switch them off
        only to compare.
    save_bias
        Also save the bias field and the corrected image.
    resample
        Interpolate other images, the mask and the priors onto the first image's grid.
    register
        Align the other images to the first, rigidly, if the head moved between them.
    volume
        Which series, echo or time point to read, from 1; one for all images, or one each.
    """
    if not isinstance(random_state, Integral) or random_state < 0:
        raise OptionError(f"The seed must be 0 or more and whole, not {random_state!r}.")
    scan = inputs.open_scan(image, volume=volume, resample=resample, register=register)
    contrasts = inputs.parse_contrasts(contrast, scan)
    if lesions and contrasts and "flair" not in contrasts:
        raise OptionError("Lesions need a FLAIR image; add one, and name it in --contrast.")
    given = None if mask is None else inputs.open_mask(mask, scan, resample)
    atlas = [] if priors is None else inputs.open_priors(priors, scan, resample)
    truth = None if reference is None else _open_reference(reference, scan, resample)

    def fitted(brain: Brain) -> tuple[Crop, Tissues, int]:
        """Also returns how many of the brain's voxels lack data."""
        inside = inputs.with_data(brain.mask, scan)
        missing = int(np.count_nonzero(brain.mask) - np.count_nonzero(inside))
        crop = Crop.around(inside, scan.grid)
        values, inside = crop.copy(channels_of(scan)), crop.copy(inside)
        _check_register(scan, values, inside, crop)
        # From the whole box, since a z-scored image's background shows where 0 was.
        origin = zero_level(inputs.probes(values, crop.view(scan.valid)))
        tissues = fit_tissues(
            values,
            without_bone(values, inside, crop.spacing, origin),
            crop.spacing,
            origin,
            contrasts=contrasts,
            priors=inputs.read_priors(atlas, crop, inside) if atlas else None,
            smoothing=smoothing,
            bias=bias,
            random_state=random_state,
            name=scan.name,
        )
        return crop, tissues, missing

    brain = Brain(inputs.read_mask(given, scan), False) if given else _find_brain(scan, contrasts)
    crop, tissues, missing = fitted(brain)
    if brain.whole_head and _clearest(tissues.contrasts) != _clearest(contrasts):
        brain = _find_brain(scan, tissues.contrasts)
        crop, tissues, missing = fitted(brain)
    result = _labelled(scan, crop, tissues, missing, lesions)
    settings = {"contrast": contrasts, "lesions": lesions, "mask": given and given.name}
    settings |= {"priors": [prior.name for prior in atlas], "smoothing": smoothing, "bias": bias}
    settings |= {"resample": resample, "register": register, "seed": int(random_state)}
    result.details = {"settings": settings, "whole_head": brain.whole_head, **result.details}
    extras = _bias_images(scan, crop, tissues) if save_bias else {}
    result.extras = extras | ({"mask": lambda: np.sign(result.labels)} if brain.whole_head else {})
    result.inputs = [path for one in (given, truth, *atlas) if one for path in one.paths]
    for doubt in result.warnings:
        warnings.warn(doubt, FcmsegWarning, stacklevel=2)
    if truth:
        from fcmseg.jobs.scoring.labels import score

        result.scores = score(result.labels, truth, names=result.names)
    return result


def _labelled(
    scan: Image, crop: Crop, tissues: Tissues, missing: int, lesions: bool
) -> Segmentation:
    """The maps on the image's grid, and what was found on the way."""
    classes = (*TISSUES, LESION) if lesions else TISSUES
    fractions, labels = _zeros(len(classes), scan, np.float32), _zeros(1, scan, np.uint8)[0]
    amounts = tissues.write_maps(crop.view(fractions[: len(TISSUES)]), crop.view(labels))
    checks = check_tissues(tissues, amounts / amounts.sum(), missing)
    result = Segmentation(
        image=scan,
        classes=classes,
        maps=held(fractions, labels),
        job="brain",
        centers=tissues.levels.values,
        warnings=[check.doubt for check in checks if not check.passed],
        details=_record(tissues, checks),
        notes=[_findings(tissues, checks)],
        soft_sizes=True,
    )
    _log.debug(result.notes[0])
    if lesions:
        from fcmseg.anatomy.lesions import mark_lesions

        found = mark_lesions(
            tissues, crop.view(fractions), crop.view(labels), crop.spacing, scan.name
        )
        _log.info("%s", found)
        result.centers = np.vstack([tissues.levels.values, found.center])
        result.details["lesions"] = found.to_dict()
        result.notes = [*result.notes, str(found)]
        result.focus = LESION.code if found.number else None
        result.backdrop = tissues.contrasts.index("flair")
    return result


def _open_reference(reference: Source, scan: Image, resample: bool) -> Image:
    from fcmseg.jobs.scoring.inputs import open_reference

    return open_reference(reference, scan, resample=resample)


def _find_brain(scan: Image, contrasts: Sequence[Contrast] | None) -> Brain:
    values = channels_of(scan)[_clearest(contrasts)]
    valid = scan.valid if scan.n_channels == 1 else None  # the others may cover less of the head
    return find_brain(values, scan.grid.spacing, valid=valid, name=scan.name)


def _clearest(contrasts: Sequence[Contrast] | None) -> int:
    """The channel in which to tell the brain from the head."""
    return contrasts.index("t1") if contrasts and "t1" in contrasts else 0


def _check_register(scan: Image, values: np.ndarray, inside: np.ndarray, crop: Crop) -> None:
    if moved := misaligned_channels(values, inside, crop.spacing):
        first, other = scan.channel_names[0], scan.channel_names[moved[0]]
        raise InputError(
            f"In {scan.name}, {other} is out of register with {first}, as if the head had moved; "
            "pass --register to align them."
        )


def _zeros(count: int, scan: Image, dtype: type) -> np.ndarray:
    """(count, *shape), each map in the Fortran order in which volumes are written."""
    return np.moveaxis(np.zeros((*scan.shape, count), dtype, order="F"), -1, 0)


def _record(tissues: Tissues, checks: list[Check]) -> dict[str, Any]:
    clustering = tissues.clustering
    return {
        "contrast": list(tissues.contrasts),
        "noise": tissues.noise.tolist(),
        "bias_field": tissues.field.to_dict(),
        "convergence": {
            "converged": clustering.converged,
            "m": clustering.fit.model.m,
            "n_iter": clustering.n_iter,
            "bias_rounds": clustering.rounds,
        },
        "checks": [check.to_dict() for check in checks],
    }


def _findings(tissues: Tissues, checks: list[Check]) -> str:
    brightest = tissues.levels.values.max(axis=0) - tissues.origin
    channels = zip(tissues.contrasts, tissues.noise / brightest, tissues.field.limits, strict=True)
    findings = [
        f"{contrast.upper()}: noise {noise:.1%}, "
        + ("bias field {:.2f} to {:.2f}.".format(*np.exp(gain)) if gain.any() else "no bias field.")
        for contrast, noise, gain in channels
    ]
    passed = sum(check.passed for check in checks)
    return "  ".join([*findings, f"{passed} of {len(checks)} plausibility checks passed."])


def _bias_images(scan: Image, crop: Crop, tissues: Tissues) -> dict[str, Callable[[], np.ndarray]]:
    """The field and the corrected image of each channel."""
    extras: dict[str, Callable[[], np.ndarray]] = {}
    field, inside = tissues.field, tissues.mask

    def placed(channel: int, corrected: bool) -> np.ndarray:
        found = field.correct(crop.view(channels_of(scan))) if corrected else field.gain()
        whole = np.full(scan.shape, 0 if corrected else 1, np.float32, order="F")
        np.copyto(crop.view(whole), found[channel], where=inside)
        return whole

    for channel in range(scan.n_channels):
        suffix = f"_{channel + 1}" if scan.n_channels > 1 else ""
        extras[f"bias{suffix}"] = partial(placed, channel, corrected=False)
        extras[f"corrected{suffix}"] = partial(placed, channel, corrected=True)
    return extras

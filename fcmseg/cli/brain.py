"""`fcmseg brain`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fcmseg.cli.options import DEFAULTS, Common, Output
from fcmseg.cli.results import Saving, print_result


@Parameter(name="*", group="Brain")
@dataclass(frozen=True, kw_only=True)
class BrainOptions:
    """How a brain is segmented.

    Parameters
    ----------
    contrast
        One of t1, t2, pd or flair for each image, with commas between. By default it is told
        from the anatomy.
    lesions
        Also find white-matter lesions, as label 4. One of the images must be a FLAIR.
    priors
        An atlas's maps of CSF, grey and white matter, registered to the image.
    smoothing
        Remove as much noise as the image has.
    bias
        Remove a bias field, if there is one.
    save_bias
        Also write the bias field and the corrected image.
    resample
        Interpolate other images, the mask and the priors onto the first image's grid.
    register
        Align the other images to the first, rigidly, if the head moved between them.
    volume
        Which series, echo or time point to read, from 1.
    """

    contrast: str | None = None
    lesions: bool = False
    priors: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None
    smoothing: Annotated[bool, Parameter(negative="--no-smoothing")] = True
    bias: Annotated[bool, Parameter(negative="--no-bias")] = True
    save_bias: bool = False
    resample: bool = False
    register: bool = False
    volume: int | None = None

    def keywords(self) -> dict[str, Any]:
        """The same, for `segment_brain`."""
        return asdict(self)


_USUAL_OPTIONS, _USUAL_SAVING = BrainOptions(), Saving()


def brain(
    images: list[Path],
    /,
    *,
    output: Output,
    mask: Path | None = None,
    reference: Path | None = None,
    options: BrainOptions = _USUAL_OPTIONS,
    saving: Saving = _USUAL_SAVING,
    common: Common = DEFAULTS,
) -> None:
    """Segment a brain MRI into CSF, grey matter and white matter.

    Parameters
    ----------
    images
        A file or a DICOM folder, with or without the skull. Several are contrasts of one head.
    mask
        The brain with its CSF. By default it is found in the image.
    reference
        Labels to score against: 1 CSF, 2 grey matter, 3 white matter.
    """
    from fcmseg.jobs.brain import segment_brain
    from fcmseg.jobs.brain_inputs import open_scan
    from fcmseg.jobs.saving import check_destination

    with common.applied():
        keywords = options.keywords()
        scan = open_scan(
            images,
            volume=keywords.pop("volume"),
            resample=options.resample,
            register=options.register,
        )
        check_destination(output, scan, format=saving.format, overwrite=common.overwrite)
        result = segment_brain(
            scan, mask, reference=reference, random_state=common.seed, **keywords
        )
        print_result(result, result.save(output, overwrite=common.overwrite, **saving.keywords()))

"""`fcmseg info`."""

from json import dumps
from pathlib import Path

from fcmseg.cli.terminal import messages_to_stderr


def info(image: Path, /, *, volume: int | None = None, json: bool = False) -> None:
    """Show what is understood of an image: its grid, channels, scaling and values.

    Parameters
    ----------
    image
        A volume, a raster, a picture or a DICOM folder.
    volume
        Which series, echo or time point to show, from 1. Without it, they are listed.
    json
        Print the same facts as JSON.
    """
    from fcmseg.io.describe import describe
    from fcmseg.io.load import load
    from fcmseg.io.refusals import SeveralVolumesError

    with messages_to_stderr():
        try:
            facts = describe(load(image, volume=volume))
        except SeveralVolumesError as several:
            facts = {"volumes": f"{len(several.choices)}; pick one with --volume N"}
            facts |= {str(number): text for number, text in enumerate(several.choices, 1)}
    if json:
        print(dumps(facts, indent=2))
        return
    width = max(map(len, facts))
    for name, text in facts.items():
        print(name.ljust(width), "".join(filter(str.isprintable, text)), sep="  ")

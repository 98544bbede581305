"""Which reader a file goes to, and what is left of its name without the extensions."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fcmseg.errors import InputError

# Each family is the module that reads it.
_FAMILY_BY_SUFFIX = {
    suffix: family
    for family, suffixes in {
        "nifti": ".nii .hdr .img .mgh .mgz .mnc",
        "itk": ".nrrd .nhdr .mha .mhd",
        "arrays": ".npy",
        "dicom": ".dcm .dicom .ima",
        "tiff": ".tif .tiff .btf",
        "raster": ".png .jpg .jpeg .jp2 .j2k .vrt .bil .bip .bsq .bmp .webp",
    }.items()
    for suffix in suffixes.split()
}
_WRAPPERS = (".gz", ".bz2")
_INNER_SUFFIXES = (".ome", ".seg")

# The pattern at the start of a file, what people call the format, and its family.
_SIGNATURES = (
    (rb".{128}DICM", "DICOM", "dicom"),  # first: its preamble may be a TIFF header
    (rb"II[*+]\0|MM\0[*+]", "TIFF", "tiff"),
    (rb"\x89PNG", "PNG", "raster"),
    (rb"\xff\xd8\xff", "JPEG", "raster"),
    (rb"\0\0\0\x0cjP  ", "JPEG 2000", "raster"),
    (rb"EHFA_HEADER_TAG", "ERDAS Imagine", "raster"),
    (rb"NRRD000", "NRRD", "itk"),
    (rb"\x93NUMPY", "NumPy", "arrays"),
    (rb".{344}n[+i]1\0|.{4}n[+i]2\0", "NIfTI", "nifti"),
)
_SIGNATURE_BYTES = 352
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\3\4"


def family_of(path: Path) -> str:
    """The family that a file's name and first bytes agree on."""
    head = first_bytes(path)
    if not head:
        raise InputError(f"{path} is empty; copy or export it again.")
    suffix = _format_suffix(path)
    named = _FAMILY_BY_SUFFIX.get(suffix)
    found, family = next(
        ((name, family) for magic, name, family in _SIGNATURES if re.match(magic, head, re.S)),
        ("", None),
    )
    if suffix in (".hdr", ".img") or (named is None and family is None):
        if envi_header(path) or found == "ERDAS Imagine":
            return "raster"
        if named:  # raw voxels may start with any bytes
            return named
    if named and family and named != family:
        raise InputError(f"{path} is named {suffix} but holds {found} data; mend its extension.")
    if named == "nifti":
        _check_name(path, head)
    elif head.startswith((_GZIP_MAGIC, _ZIP_MAGIC)):
        raise InputError(f"{path} is a compressed archive; unpack it first.")
    if named is None and family in ("nifti", "itk"):
        raise InputError(f"{path} holds {found} data; give it that format's extension.")
    return named or family or ("dicom" if is_dicom(head) else "raster")


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_SIGNATURE_BYTES)


def is_dicom(head: bytes) -> bool:
    """Old scanners write no preamble: their files start with a tag of group 2 or 8."""
    first_tag = rb"[\x02\x08]\0[\0-\x18]\0([A-Z]{2}|[\x01-\x7f]\0\0\0)"
    return head[128:132] == b"DICM" or bool(re.match(first_tag, head))


def envi_header(path: Path) -> Path | None:
    """The ENVI header that describes `path`, which may be the header itself."""
    headers = (path.with_suffix(".hdr"), path.with_name(f"{path.name}.hdr"))
    return next((h for h in headers if h.is_file() and first_bytes(h).startswith(b"ENVI")), None)


def is_image_name(path: Path) -> bool:
    """Whether the extension is that of an image format."""
    return _format_suffix(path) in _FAMILY_BY_SUFFIX


def stem_of(path: Path) -> str:
    """The name without its extensions. Other dots stay: `sub-1.5T.nii.gz` gives `sub-1.5T`."""
    if path.is_dir():
        return Path(os.path.abspath(path)).name or "image"  # noqa: PTH100 - keeps a link's name
    if path.suffix.lower() in _WRAPPERS:
        path = path.with_suffix("")
    if re.fullmatch(r"\.[A-Za-z]\w{0,4}", path.suffix):
        path = path.with_suffix("")
    return path.stem if path.suffix.lower() in _INNER_SUFFIXES else path.name


def shared_stem(stems: Sequence[str]) -> str:
    """The whole words that all stems start with, or else the first stem."""
    prefix = os.path.commonprefix(list(stems))  # noqa: RUF071 - names, not paths
    if any(stem[len(prefix) : len(prefix) + 1].isalnum() for stem in stems):
        prefix = re.sub(r"[^\W_]+$", "", prefix)  # `scene_B` of `scene_B2` is half a word
    return prefix.rstrip("_-. ") or stems[0]


def _format_suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _WRAPPERS else path).suffix.lower()


def _check_name(path: Path, head: bytes) -> None:
    """nibabel goes by the name alone, and for `a.Nii` it would open `a.nii`."""
    suffix = _format_suffix(path)
    if suffix not in path.name and suffix.upper() not in path.name:
        raise InputError(f"{path} has an extension of mixed case; write it as {suffix}.")
    zipped, named_zipped = head.startswith(_GZIP_MAGIC), path.suffix.lower() in (".gz", ".mgz")
    if zipped and not named_zipped:
        raise InputError(f"{path} is gzip-compressed; add .gz to its name.")
    if named_zipped and not zipped:
        raise InputError(f"{path} is named {path.suffix} but is not gzip data; mend its extension.")

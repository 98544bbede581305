"""NIfTI, and the other formats that nibabel reads: Analyze, MGH and MINC."""

import io
import math
from functools import partial
from pathlib import Path
from typing import Any, Self

import nibabel
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from fcmseg.core.threads import spans
from fcmseg.errors import InputError
from fcmseg.io.grid import Grid
from fcmseg.io.gzip import GzipWriter, Piece
from fcmseg.io.image import Image, rescale
from fcmseg.io.refusals import MAX_VOLUMES, check_size, choose, damaged, muted, reading

_FORMAT_NAMES = {"Nifti1": "NIfTI-1", "Nifti2": "NIfTI-2", "MGH": "MGH", "Minc": "MINC"}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # by xyzt_units: metres and microns; all else is mm
_SPACE_UNIT_BITS = 0b111
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
_PIECE_BYTES = 2**20  # compressed at a time: smaller stays in cache, larger packs tighter


def read(path: Path, volume: int | None) -> Image:
    with reading(str(path), "NIfTI, Analyze, MGH or MINC"), muted("nibabel.global"):
        source = nibabel.load(path, mmap=False)
    return from_nibabel(source, volume, str(path))


def from_nibabel(source: Any, volume: int | None, name: str) -> Image:
    if not isinstance(source, nibabel.spatialimages.SpatialImage):
        raise InputError(f"{name} holds surface data, not a volume; give a NIfTI volume.")
    format_name = _format_name(source)
    with reading(name, format_name):
        stored = source.get_data_dtype()
        if stored.names:
            raise InputError(
                f"{name} holds RGB (colour) data, not intensities; "
                "save its channels as separate volumes."
            )
        values = _values(source, volume, name)
        grid = _grid(source, values.shape, name)
    details = {"format": format_name, "stored as": stored.name, **_header_details(source)}
    files = (holder.filename for holder in source.file_map.values())
    paths = tuple(Path(file) for file in files if file and Path(file).exists())
    return Image.in_memory(values[np.newaxis], grid, name=name, paths=paths, details=details)


class VolumeWriter:
    """A NIfTI file on `grid`, as a context manager, written in slabs along the last axis.

    Values are not scaled, and both of the source's transforms are kept with their codes.
    """

    def __init__(self, path: str | Path, grid: Grid, dtype: Any) -> None:
        self._dtype = np.dtype(dtype).newbyteorder("=")
        self._missing = math.prod(grid.shape)
        header = io.BytesIO()
        _header_for(grid, self._dtype).write_to(header)
        self._file = Path(path).open("wb")  # noqa: SIM115 - closed on leaving the context
        self._gzip = GzipWriter(self._file) if str(path).lower().endswith(".gz") else None
        self._write([header.getvalue])

    def write(self, slab: np.ndarray) -> None:
        """Append the next slices. Fortran order, which is NIfTI's own, needs no copy."""
        slices = slab.T
        per_piece = max(1, _PIECE_BYTES // (slices[0].size * self._dtype.itemsize))
        self._write([partial(self._bytes, slices[part]) for part in spans(len(slices), per_piece)])
        self._missing -= slab.size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._file:
            if error_type is None and self._missing:
                raise ValueError(f"the slabs miss the grid by {self._missing} voxels")
            if error_type is None and self._gzip:
                self._gzip.finish()

    def _write(self, pieces: list[Piece]) -> None:
        if self._gzip:
            self._gzip.write(pieces)
        else:
            self._file.writelines(piece() for piece in pieces)

    def _bytes(self, slices: np.ndarray) -> memoryview:
        return np.ascontiguousarray(slices, self._dtype).data.cast("B")


def write(path: Path, array: np.ndarray, grid: Grid) -> None:
    with VolumeWriter(path, grid, array.dtype) as writer:
        writer.write(array)


def _format_name(source: Any) -> str:
    kind = type(source).__name__
    return next((name for key, name in _FORMAT_NAMES.items() if kind.startswith(key)), "Analyze")


def _values(source: Any, volume: int | None, name: str) -> np.ndarray:
    time_first = isinstance(source, nibabel.Minc1Image)  # MINC 2 inherits from it
    shape = source.shape[-3:] if time_first else source.shape[:3]
    extra = source.shape[:-3] if time_first else source.shape[3:]
    check_size(name, shape)
    check_size(name, extra or (1,), MAX_VOLUMES)
    count = math.prod(extra)
    choices = [f"time point or component {number}" for number in range(1, count + 1)]
    index = choose(name, choices, volume, "time points or components")
    proxy = source.dataobj
    if type(proxy) is ArrayProxy and isinstance(proxy.file_like, str):
        return rescale(_stored(proxy, shape, index, name), float(proxy.slope), float(proxy.inter))
    if not extra:
        return np.asarray(proxy)
    position = map(int, np.unravel_index(index, extra, order="F"))
    return np.asarray(proxy[*position] if time_first else proxy[..., *position])


def _stored(proxy: Any, shape: tuple[int, ...], index: int, name: str) -> np.ndarray:
    """One volume's stored values. nibabel inflates more slowly and skips gzip's checksum."""
    zipped = proxy.file_like.lower().endswith((".gz", ".mgz"))
    values = np.empty(math.prod(shape), proxy.dtype)
    buffer = values.view(np.uint8)
    opener: Any = igzip.open if zipped else ImageOpener
    with opener(proxy.file_like) as stream:
        stream.seek(proxy.offset + index * values.nbytes)
        found = sum(stream.readinto(buffer[span]) for span in spans(len(buffer), _PIECE_BYTES))
        while zipped and stream.read(_PIECE_BYTES):
            pass
    if found < values.nbytes:
        raise damaged(name, "a volume", f"it has {found:,} of {values.nbytes:,} bytes of voxels")
    return values.reshape(shape, order="F")


def _grid(source: Any, shape: tuple[int, ...], name: str) -> Grid:
    header = source.header
    affine = np.array(header.get_best_affine() if source.affine is None else source.affine, float)
    is_nifti = isinstance(header, nibabel.Nifti1Header)
    # A caller may have changed the affine in memory; the header is then out of date.
    kept = header.copy() if is_nifti and np.allclose(header.get_best_affine(), affine) else None
    if is_nifti:
        affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, 1.0)
    if len(shape) == 2 and not affine[:3, 2].any():  # a slice need not have a thickness
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{name} has a transform that gives its voxels no size; mend its header.")
    return Grid.of_volume(shape, affine, kept)


def _header_details(source: Any) -> dict[str, str]:
    header, details = source.header, {}
    slope, offset = getattr(source.dataobj, "slope", 1), getattr(source.dataobj, "inter", 0)
    if (slope, offset) != (1, 0):
        details["scaling"] = f"stored x {slope:.6g} {offset:+.6g}"
    if isinstance(header, nibabel.Nifti1Header):
        coded = [form for form in ("sform", "qform") if header[f"{form}_code"]]
        named = [f"{form} ({header.get_value_label(f'{form}_code')})" for form in coded]
        details["position from"] = ", ahead of the ".join(named) or "nothing: assumed"
    elif isinstance(header, nibabel.AnalyzeHeader):
        details["position from"] = "SPM's convention: Analyze does not record left and right"
    return details


def _header_for(grid: Grid, dtype: np.dtype) -> Any:
    """A fresh header with only the source's geometry: its text may name a patient."""
    source = grid.header if isinstance(grid.header, nibabel.Nifti1Header) else None
    wide = isinstance(source, nibabel.Nifti2Header) or max(grid.shape) >= 2**15
    header = nibabel.Nifti2Header() if wide else nibabel.Nifti1Header()
    header.set_data_dtype(dtype)
    header.set_data_shape(grid.shape)
    header.set_slope_inter(1, 0)
    if source is not None:
        for key in _GEOMETRY_FIELDS:
            header[key] = source[key]
        header["pixdim"][:4] = source["pixdim"][:4]
        header["xyzt_units"] = source["xyzt_units"] & _SPACE_UNIT_BITS
        return header
    code = "scanner" if grid.placed else "aligned"
    header.set_sform(grid.affine, code)
    header.set_qform(grid.affine, code)
    if not np.allclose(header.get_qform(), grid.affine, atol=1e-3):
        header["qform_code"] = 0  # a qform cannot hold shear, and a wrong one is worse than none
    header.set_xyzt_units("mm" if grid.scaled else "unknown")
    return header

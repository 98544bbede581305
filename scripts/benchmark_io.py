"""Reading and writing, beside the library that each job is usually left to.

FCMSEG_DATA=... python scripts/benchmark_io.py [--side 10980]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import rasterio
import SimpleITK
from rasterio.transform import from_origin
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter
from timing import best_seconds, evaluation_data

import fcmseg
from fcmseg.core.threads import spans, thread_count, thread_map
from fcmseg.io.gdal import TILE
from fcmseg.io.geotiff import CREATION_OPTIONS, RasterWriter
from fcmseg.io.write import write_volume


def report(job, ours, peer_name, peer, repeats=3, note=lambda: ""):
    mine, theirs = best_seconds(ours, repeats), best_seconds(peer, repeats)
    ratio = f"{theirs / mine:.1f}x"
    print(f"| {job} | {mine:.3f} | {peer_name} | {theirs:.3f} | {ratio} | {note()} |", flush=True)


def dicom(folder):
    def series_reader():
        reader = SimpleITK.ImageSeriesReader()
        reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
        return reader.Execute()

    report("read 170 DICOM slices", lambda: fcmseg.load(folder).data, "SimpleITK", series_reader)


def nifti(case, scratch):
    t1 = case / "t1.nii.gz"
    image = fcmseg.load(t1)
    report(
        "read a 1 mm brain",
        lambda: fcmseg.load(t1).data,
        "nibabel",
        lambda: np.asarray(nibabel.load(t1).dataobj),
    )
    maps = tissue_maps(image.data)

    def ours():
        for number, one in enumerate(maps):
            write_volume(scratch / f"ours{number}.nii.gz", one, image.grid)

    def theirs():
        for number, one in enumerate(maps):
            nibabel.save(nibabel.Nifti1Image(one, image.affine), scratch / f"peer{number}.nii.gz")

    report("write its three maps", ours, "nibabel", theirs, note=lambda: sizes(scratch, "nii.gz"))


def tissue_maps(t1):
    """Memberships of a smoothed brain, in which no two values repeat: the hard case for gzip."""
    values = gaussian_filter(t1.astype(np.float32), 0.5)
    centres = np.quantile(values[t1 > 0], [0.08, 0.45, 0.85]).astype(np.float32)
    closeness = [1 / ((values - centre) ** 2 + 1e-6) for centre in centres]
    return [np.asfortranarray(one / sum(closeness) * (t1 > 0)) for one in closeness]


def sizes(scratch, suffix):
    ours, peer = (
        sum(path.stat().st_size for path in scratch.glob(f"{who}*.{suffix}")) / 1e6
        for who in ("ours", "peer")
    )
    return f"{ours:.1f} MB against {peer:.1f} MB"


def scene(side, scratch, layout, **blocks):
    """Four bands of 16 bits in, six of 8 bits out, with nothing computed in between."""
    rng = np.random.default_rng(0)
    stripe = rng.normal(2000, 60, (4, TILE, side)).astype(np.uint16)
    maps = rng.geometric(0.1, (6, TILE, TILE)).astype(np.uint8)
    place = {"height": side, "width": side, "crs": "EPSG:32633"}
    place["transform"] = from_origin(399_960, 5_000_040, 10, 10)
    source, cells = scratch / "scene.tif", spans(side, TILE)
    options = {"count": 4, "dtype": "uint16", "nodata": 0, "compress": "deflate", "zlevel": 1}
    with rasterio.open(source, "w", **options, **place, **blocks) as file:
        for rows in cells:
            window = Window.from_slices(rows, (0, side))
            file.write(stripe[:, : window.height], window=window)

    def ours():
        image = fcmseg.load(source)
        with RasterWriter(scratch / "ours.tif", image.grid, count=6, dtype=np.uint8) as writer:
            for rows in cells:
                windows = [(rows, columns) for columns in cells]
                for window, (_, valid) in zip(
                    windows, thread_map(image.read, windows), strict=True
                ):
                    writer.write(window, maps[:, : valid.shape[0], : valid.shape[1]])

    def theirs():
        output = {"count": 6, "dtype": "uint8", **CREATION_OPTIONS, **place}
        with (
            rasterio.Env(GDAL_NUM_THREADS=str(thread_count())),
            rasterio.open(source) as file,
            rasterio.open(scratch / "peer.tif", "w", **output) as target,
        ):
            for rows in cells:
                file.read(window=Window.from_slices(rows, (0, side)))
                for window in (Window.from_slices(rows, columns) for columns in cells):
                    target.write(maps[:, : window.height, : window.width], window=window)

    report(f"read and write {side} x {side} pixels, {layout}", ours, "rasterio", theirs, repeats=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=5490, help="pixels a side of the scene")
    side, data = parser.parse_args().side, evaluation_data()
    print("| Job | fcmseg (s) | Peer | Peer (s) | Speed-up | |\n|---|--:|---|--:|--:|---|")
    dicom(data / "formats/dicom/mr_t1_sagittal")
    with TemporaryDirectory() as folder:
        nifti(data / "mri/simulated/brainweb_1mm_n3_b20", Path(folder))
        scene(side, Path(folder), "tiles", tiled=True, blockxsize=TILE, blockysize=TILE)
        scene(side, Path(folder), "strips")


if __name__ == "__main__":
    main()

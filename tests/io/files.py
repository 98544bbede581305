"""Small files in every format, written by other libraries than the code under test."""

import warnings

import h5py
import nibabel
import numpy as np
import PIL.Image
import pydicom
import rasterio
import SimpleITK
import tifffile
from pydicom.uid import generate_uid
from rasterio.transform import from_origin
from scipy.io import netcdf_file

SHAPE = (9, 7, 5)
AFFINE = np.array([[-1.5, 0, 0, 20], [0, -2.0, 0, -30], [0, 0, 3.0, 12], [0, 0, 0, 1]])
TRANSFORM = from_origin(500_000, 4_100_000, 10, 10)
UTM = "EPSG:32633"
LPS = np.diag([-1.0, -1, 1, 1])
PATIENT = {"PatientName": "Phantom^Zebra", "PatientID": "ID-4711"}


def phantom(shape=SHAPE, dtype=np.int16):
    """No two voxels alike, as far as the type allows, so that any flip or swap shows."""
    count = int(np.prod(shape))
    values = np.random.default_rng(0).permutation(count) % (250 if dtype == np.uint8 else 30_000)
    return (values + 1).reshape(shape).astype(dtype)


def nifti(path, data=None, affine=AFFINE, kind=nibabel.Nifti1Image):
    kind(phantom() if data is None else data, affine).to_filename(path)
    return path


def itk(path, data=None, affine=AFFINE, compress=False):
    image = SimpleITK.GetImageFromArray((phantom() if data is None else data).T)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection(((LPS @ affine)[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin((LPS @ affine)[:3, 3].tolist())
    SimpleITK.WriteImage(image, str(path), compress)
    return path


def minc1(path):
    with netcdf_file(path, "w") as file:
        for axis, name in enumerate(("xspace", "yspace", "zspace")):
            file.createDimension(name, SHAPE[axis])
            variable = file.createVariable(name, "d", ())
            variable.spacing = "regular__"
            variable.step, variable.start = AFFINE[axis, axis], AFFINE[axis, 3]
        image = file.createVariable("image", "f", ("xspace", "yspace", "zspace"))
        image[:] = phantom()
        for name in ("image-max", "image-min"):
            file.createVariable(name, "d", ())
    return path


def minc2(path, data=None):
    """With four axes, time comes first."""
    data = phantom() if data is None else data
    with h5py.File(path, "w") as file:
        for axis, name in enumerate(("xspace", "yspace", "zspace")):
            attributes = file.create_dataset(f"minc-2.0/dimensions/{name}", data=0).attrs
            attributes.update(step=AFFINE[axis, axis], start=AFFINE[axis, 3], length=SHAPE[axis])
            attributes["spacing"] = np.bytes_("regular__")
        file.create_dataset("minc-2.0/dimensions/time", data=0).attrs["length"] = len(data)
        file["minc-2.0/dimensions/time"].attrs["spacing"] = np.bytes_("regular__")
        image = file.create_dataset("minc-2.0/image/0/image", data=data.astype("f"))
        image.attrs["dimorder"] = np.bytes_("time," * (data.ndim - 3) + "xspace,yspace,zspace")
        for name in ("image-max", "image-min"):
            file.create_dataset(f"minc-2.0/image/0/{name}", data=0.0)
    return path


def raster(path, bands, *, transform=TRANSFORM, crs=UTM, driver="GTiff", then=None, **options):
    """`then` gets the open dataset, to add masks, scales and the like."""
    bands = bands.reshape(-1, *bands.shape[-2:])
    count, height, width = bands.shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(
            path, "w", driver, width, height, count, crs, transform, bands.dtype, **options
        ) as dataset:
            dataset.write(bands)
            if then:
                then(dataset)
    return path


def vrt(path, source, shape, relative=1):
    path.write_text(
        f'<VRTDataset rasterXSize="{shape[1]}" rasterYSize="{shape[0]}">'
        '<VRTRasterBand dataType="UInt16" band="1"><SimpleSource>'
        f'<SourceFilename relativeToVRT="{relative}">{source}</SourceFilename>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    return path


def picture(path, pixels, **options):
    PIL.Image.fromarray(pixels).save(path, **options)
    return path


def stack(path, pages, **options):
    tifffile.imwrite(path, pages, photometric="minisblack", **options)
    return path


def dataset(**values):
    result = pydicom.Dataset()
    result.update(values)
    return result


def _dicom(pixels, sop_class, **values):
    result = dataset(
        SOPClassUID=sop_class,
        SOPInstanceUID=generate_uid(),
        StudyInstanceUID="1.2.3",
        FrameOfReferenceUID="1.2.4",
        Modality="MR",
        **PATIENT,
        **values,
    )
    result.file_meta = pydicom.dataset.FileMetaDataset()
    result.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16)
    return result


def _planes(data, affine):
    """Each slice's pixels and position, with the orientation and pixel spacing of all."""
    lps = LPS @ affine
    spacing = np.linalg.norm(lps[:3, :2], axis=0)
    positions = [(lps @ [0, 0, k, 1])[:3].round(6).tolist() for k in range(data.shape[2])]
    orientation = (lps[:3, :2] / spacing).T.ravel().round(8).tolist()
    return data.T, positions, orientation, spacing[::-1].round(6).tolist()


def slices(data=None, affine=AFFINE, series=1, **values):
    """A classic series, as datasets to edit and then `save`."""
    pixels, positions, orientation, spacing = _planes(phantom() if data is None else data, affine)
    return [
        _dicom(
            plane,
            pydicom.uid.MRImageStorage,
            SeriesInstanceUID=f"1.2.5.{series}",
            SeriesNumber=series,
            ImagePositionPatient=position,
            ImageOrientationPatient=orientation,
            PixelSpacing=spacing,
            **values,
        )
        for plane, position in zip(pixels, positions, strict=True)
    ]


def enhanced(data=None, affine=AFFINE, order=(3, 0, 4, 1, 2), slopes=(1,) * 5, echoes=(1,)):
    """One enhanced file, with its frames out of order. Echo `n` holds `n * data`."""
    pixels, positions, orientation, spacing = _planes(phantom() if data is None else data, affine)
    frames = [(k, echo) for k in order for echo in echoes]
    own = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=positions[k])],
            PixelMeasuresSequence=[dataset(PixelSpacing=spacing)],
            PixelValueTransformationSequence=[dataset(RescaleSlope=slopes[k], RescaleIntercept=0)],
            MREchoSequence=[dataset(EffectiveEchoTime=float(echo))],
        )
        for k, echo in frames
    ]
    shared = dataset(PlaneOrientationSequence=[dataset(ImageOrientationPatient=orientation)])
    return _dicom(
        np.array([pixels[k] * echo for k, echo in frames]),
        pydicom.uid.EnhancedMRImageStorage,
        SeriesInstanceUID="1.2.6",
        PerFrameFunctionalGroupsSequence=own,
        SharedFunctionalGroupsSequence=[shared],
    )


def save(folder, datasets, syntax=None):
    """Under names with no extension, which do not sort as the slices do."""
    folder.mkdir(parents=True, exist_ok=True)
    start = len(list(folder.iterdir()))
    for number, item in enumerate(datasets, start):
        if syntax:
            item.compress(syntax)
        item.save_as(folder / f"I{number * 7 % 5}{number}", enforce_file_format=True)
    return folder

"""No file makes the reader go to the network. Every address here is the test's own server."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

import fcmseg
from tests.io import files

BAND = files.phantom((7, 9), np.uint16)
# In a process of its own, since GDAL may hold the GIL while it waits for an answer.
SERVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer
server = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "requests"
    with (
        log.open("w") as stream,
        subprocess.Popen(
            [sys.executable, "-c", SERVER], stdout=subprocess.PIPE, stderr=stream, text=True
        ) as process,
    ):
        yield f"http://127.0.0.1:{process.stdout.readline().strip()}", log
        process.terminate()


@pytest.fixture
def url(server, monkeypatch):
    address, log = server
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    before = log.read_text()
    yield f"{address}/scene.tif"
    assert log.read_text() == before


def web_map(path, url):
    path.write_text(
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{url}/${{z}}/${{x}}/${{y}}</ServerUrl></Service>'
        "<DataWindow><UpperLeftX>0</UpperLeftX><UpperLeftY>1</UpperLeftY><LowerRightX>1</LowerRightX>"
        "<LowerRightY>0</LowerRightY><TileLevel>0</TileLevel></DataWindow></GDAL_WMS>"
    )
    return path


@pytest.mark.parametrize("form", ["{}", "/vsicurl/{}", "/vsizip//vsicurl/{}/a.tif", "WMS:{}"])
def test_a_vrt_of_remote_files_is_refused_however_deep(form, url, tmp_path):
    inner = files.vrt(tmp_path / "inner.dat", form.format(url), BAND.shape, relative=0)
    for path in (inner, files.vrt(tmp_path / "outer.vrt", inner.name, BAND.shape)):
        with pytest.raises(fcmseg.FcmsegError, match="only local files"):
            fcmseg.load(path).read()


def test_a_warped_vrt_is_checked_too(url, tmp_path):
    (tmp_path / "warped.vrt").write_text(
        '<VRTDataset rasterXSize="9" rasterYSize="7" subClass="VRTWarpedDataset">'
        '<VRTRasterBand dataType="Byte" band="1" subClass="VRTWarpedRasterBand"/>'
        f"<GDALWarpOptions><SourceDataset>{url}</SourceDataset></GDALWarpOptions></VRTDataset>"
    )
    with pytest.raises(fcmseg.FcmsegError, match="only local files"):
        fcmseg.load(tmp_path / "warped.vrt").read()


def test_a_web_map_description_is_no_raster(url, tmp_path):
    service = web_map(tmp_path / "tiles.xml", url)
    for path in (service, files.vrt(tmp_path / "a.vrt", service.name, BAND.shape)):
        with pytest.raises(fcmseg.FcmsegError):
            fcmseg.load(path).read()


@pytest.mark.parametrize("sidecar", ["a.tif.msk", "a.tif.ovr", "A.TIF.Msk"])
def test_a_sidecar_is_not_followed(sidecar, url, tmp_path):
    remote = files.vrt(tmp_path / sidecar, url, BAND.shape, relative=0)
    flags = '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata><VRTRasterBand'
    remote.write_text(remote.read_text().replace("<VRTRasterBand", flags))
    with suppress(fcmseg.FcmsegError):  # the fixture checks that nothing was asked for
        fcmseg.load(files.raster(tmp_path / "a.tif", BAND)).read()


def test_an_address_is_not_a_path(url):
    with pytest.raises(FileNotFoundError, match="download it first"):
        fcmseg.load(url)


def test_a_local_vrt_lists_its_sources_and_may_cite_an_address(url, tmp_path):
    source = files.raster(tmp_path / "a.tif", BAND)
    path = files.vrt(tmp_path / "a.vrt", source.name, BAND.shape)
    note = f'<Metadata><MDI key="licence">{url}</MDI></Metadata><VRTRasterBand'
    path.write_text(path.read_text().replace("<VRTRasterBand", note))
    assert fcmseg.load(path).paths == (path, source)
    source.unlink()
    with pytest.raises(FileNotFoundError, match=r"refers to 'a\.tif'"):
        fcmseg.load(path)

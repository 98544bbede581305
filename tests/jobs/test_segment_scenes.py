import pickle
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

import fcmseg
from fcmseg.errors import InputError
from fcmseg.io.load import as_image
from fcmseg.jobs.segmenting import learning
from tests.jobs.landscapes import BANDS, SPECTRA, box, collection, regions, scene, write

VALUES, TRUTH = scene()


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "scene.tif", VALUES, BANDS)


def cube(bands=60, shape=(40, 50)):
    """A hyperspectral scene, (rows, columns, bands), with its pure spectra and its truth."""
    waves = np.linspace(0, 1, bands)
    spectra = np.array([500 - 300 * waves, 900 + 2000 * waves**2, 2500 + 600 * np.sin(7 * waves)])
    noise = np.random.default_rng(0).normal(0, 30, (*shape, bands))
    return spectra[regions(shape) - 1] + noise, spectra, regions(shape)


@pytest.mark.parametrize("distance", [None, "euclidean", "gustafson-kessel", "spectral-angle"])
def test_every_distance_finds_the_covers_and_reports_their_spectra(path, distance):
    result = fcmseg.segment(path, 3, distance=distance)
    assert (result.labels == TRUTH).all()
    assert result.centers == pytest.approx(SPECTRA, abs=10)


def test_the_spectral_angle_ignores_shade():
    shaded = VALUES * np.random.default_rng(0).uniform(0.2, 1, TRUTH.shape)
    assert (
        fcmseg.segment(shaded, 3, distance="spectral-angle", channel_axis=0).labels == TRUTH
    ).all()


@pytest.mark.parametrize("options", [{}, {"scaling": "standard", "components": 3}])
def test_a_hyperspectral_cube_is_projected_and_its_centres_are_spectra(options):
    values, spectra, truth = cube()
    values[..., 7] = 0  # a dead band
    spectra[:, 7] = 0
    result = fcmseg.segment(values, 3, channel_axis=-1, **options)
    assert (result.labels == truth).all()
    assert result.centers == pytest.approx(spectra, abs=15)
    assert result.model.clusters.centers.shape == (3, options.get("components", 8))


def test_mixed_pixels_get_their_fractions_and_the_pure_spectra():
    _, spectra, _ = cube()
    rng = np.random.default_rng(0)
    fractions = rng.dirichlet([0.3] * 3, (40, 50))
    values = fractions @ spectra + rng.normal(0, 10, (40, 50, 60))
    result = fcmseg.segment(values, 3, mixed=True, channel_axis=-1)
    assert np.abs(np.moveaxis(result.probabilities, 0, -1) - fractions).mean() < 0.01
    assert result.centers == pytest.approx(spectra, abs=30)
    with pytest.raises(InputError, match="2 to 3 classes, not 4"):
        fcmseg.segment(values, 4, mixed=True, bands=[1, 60], channel_axis=-1)


def test_the_neighbourhood_removes_speckle_and_keeps_a_road():
    values, truth = VALUES + np.random.default_rng(1).normal(0, 700, VALUES.shape), TRUTH
    alone = fcmseg.segment(values, 3, neighbourhood=0, channel_axis=0).labels
    together = fcmseg.segment(values, 3, channel_axis=0).labels
    assert np.mean(together != truth) < np.mean(alone != truth) / 4
    with_road = VALUES.copy()
    with_road[:, 10, :] = SPECTRA[2, :, None]
    assert (fcmseg.segment(with_road, 3, channel_axis=0).labels[10] == 3).all()


@pytest.mark.parametrize("distance", [None, "euclidean"])
def test_a_cloud_goes_to_the_noise_class(distance):
    values, truth = VALUES.copy(), TRUTH.copy()
    values[:, 10:20, 50:65] = np.random.default_rng(0).uniform(5000, 9000, (4, 10, 15))
    truth[10:20, 50:65] = 4
    result = fcmseg.segment(values, 3, noise=True, distance=distance, channel_axis=0)
    assert np.mean(result.labels == truth) > 0.998
    assert result.names[4] == "noise"
    assert result.centers == pytest.approx(SPECTRA, abs=10)


@pytest.mark.parametrize("options", [{}, {"smoothing": True}, {"bands": [4]}, {"components": 2}])
def test_the_window_size_changes_no_bit(tmp_path, options):
    values = scene((150, 131), noise=500)[0]
    values[:, 40:70, 60:66] = 0
    path = write(tmp_path / "a.tif", values, nodata=0)
    files = []
    for window in (512, 37, 16):
        result = fcmseg.segment(path, 3, window=window, **options)
        written = result.save(tmp_path / str(window), float32=True)
        stored = [file for file in written if file.suffix in (".tif", ".png")]
        files.append([fcmseg.load(file).data.tobytes() for file in stored])
    assert files[0] == files[1] == files[2]


def test_a_scene_is_saved_by_window_and_only_part_of_it_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr("fcmseg.jobs.segmenting.sampling._SCENE_LATTICE", 2)
    values, truth = scene((1100, 1300))
    image, sizes = fcmseg.load(write(tmp_path / "a.tif", values)), []

    def read(window):
        block = image.read(window)
        sizes.append(block[1].size)
        return block

    result = fcmseg.segment(replace(image, reader=read), init=SPECTRA)
    assert sum(sizes) < truth.size / 2
    sizes.clear()
    result.save(tmp_path)
    assert (max(sizes), sum(sizes)) == (512 * 512, truth.size)
    assert (fcmseg.load(tmp_path / "a_labels.tif").data == truth).all()


@pytest.mark.parametrize("options", [{"plain": True}, {"sample": "all"}])
def test_streaming_every_pixel_finds_the_centres_of_a_fit_in_memory(tmp_path, monkeypatch, options):
    path = write(tmp_path / "a.tif", scene((520, 600), noise=300)[0])
    expected = fcmseg.segment(path, 3, **options)
    monkeypatch.setattr(learning, "_MOST_GATHERED", 0)
    streamed = fcmseg.segment(path, 3, **options)
    assert streamed.record()["convergence"]["pixels"] == "all"
    assert streamed.centers == pytest.approx(expected.centers, abs=0.2)


def test_a_wide_cloud_takes_no_class_from_the_covers():
    values, cloud = VALUES.astype(np.float32), np.zeros(TRUTH.shape, bool)
    cloud[5:25, 30:58] = True
    values[:, cloud] = np.random.default_rng(0).normal(9000, 600, cloud.sum())
    labels = fcmseg.segment(values, 3, channel_axis=0, noise=True).labels
    assert np.mean(labels == np.where(cloud, 4, TRUTH)) > 0.995


def test_a_result_can_be_sent_to_another_process(path, tmp_path):
    result = fcmseg.segment(path, 3, bands="2-4", window=32)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.labels == TRUTH).all()
    assert copy.record() == result.record()
    assert len(copy.save(tmp_path)) == 5


def test_no_data_in_any_band_gives_label_0(tmp_path):
    first, second = VALUES[:2].astype(np.float32), VALUES[2:].astype(np.int16)
    first[0, :5], first[1, 30, 30], second[1, :, -3:] = 0, np.nan, -9999
    files = [
        write(tmp_path / "a.tif", first, nodata=0),
        write(tmp_path / "b.tif", second, nodata=-9999),
    ]
    expected = TRUTH.copy()
    expected[:5] = expected[30, 30] = expected[:, -3:] = 0
    result = fcmseg.segment(files, 3)
    assert (result.labels == expected).all()
    assert result.record()["no_data"] == np.count_nonzero(expected == 0)


@pytest.mark.parametrize("kind", ["array", "file", "files"])
def test_the_gaps_of_a_band_that_is_not_used_do_not_count(tmp_path, kind):
    values = VALUES.astype(np.float32)
    values[1, :20] = np.nan if kind == "array" else -1
    halves = [write(tmp_path / f"{n}.tif", values[n : n + 2], nodata=-1) for n in (0, 2)]
    sources = {"array": values, "file": write(tmp_path / "a.tif", values, nodata=-1)}
    result = fcmseg.segment(sources.get(kind, halves), 3, bands="4,1,3", channel_axis=0)
    assert (result.labels == TRUTH).all()
    assert result.centers == pytest.approx(SPECTRA[:, [3, 0, 2]], abs=10)


def test_a_cube_loses_its_blank_bands_and_so_does_its_model(tmp_path):
    cube = np.concatenate([scene(seed=seed)[0] for seed in range(5)]).astype(np.int16)
    cube[[6, 7, 19]] = cube[:, :3] = -9999
    path = write(tmp_path / "cube.tif", cube, nodata=-9999)
    with pytest.warns(fcmseg.FcmsegWarning, match="left out: 7, 8, 20"):
        result = fcmseg.segment(path, 3)
    assert not result.labels[:3].any()
    assert len(set(zip(result.labels[3:].flat, TRUTH[3:].flat, strict=True))) == 3
    assert (fcmseg.segment(path, model=result).labels == result.labels).all()


def test_an_undeclared_swath_edge_is_followed_through_the_tiles(tmp_path):
    values, truth = scene((600, 1100))
    rows, columns = np.indices(truth.shape)
    beyond = (2 * rows + columns < 700) | ((np.abs(rows - 200) < 9) & (columns < 1050))
    values[:, beyond] = 0
    result = fcmseg.segment(write(tmp_path / "a.tif", values), 3)
    assert (result.labels == np.where(beyond, 0, truth)).all()


def test_bands_may_end_at_different_places_of_a_swath_edge(tmp_path):
    values, truth = scene((200, 260))
    rows, columns = np.indices(truth.shape)
    for band, plane in enumerate(values):
        plane[3 * columns + rows < 150 + 6 * band] = 0
    expected = truth * values.all(axis=0)
    values[3, 60:64, 100:104] = 0  # dark water, away from the edge
    assert (fcmseg.segment(write(tmp_path / "a.tif", values), 3).labels == expected).all()


@pytest.mark.parametrize("code", [-9999, np.finfo(np.float32).min])
def test_an_undeclared_no_data_code_is_background_away_from_the_border_too(code):
    values, expected = VALUES.astype(np.float32), TRUTH.copy()
    values[:, 10:30, 20:50], values[1, 50:60, 5:25] = code, code
    expected[10:30, 20:50] = expected[50:60, 5:25] = 0
    assert (fcmseg.segment(values, 3, channel_axis=0).labels == expected).all()


def test_every_class_gets_pixels_where_there_are_more_than_covers(path):
    result = fcmseg.segment(path, 9)
    assert min(size.share for size in result.sizes.values()) > 0.01
    assert result.record()["settings"]["distance"] == "euclidean"
    assert "fewer distinct covers" in result.notes[0]


def test_band_files_are_known_by_their_band_whatever_their_resolution_or_date(tmp_path):
    def files(*names):
        return [write(tmp_path / f"{n}.tif", band) for n, band in zip(names, VALUES, strict=True)]

    sentinel = files("T33_B02_10m", "T33_B03_10m", "T33_B04_10m", "T33_B8A_20m")
    picked = fcmseg.segment(sentinel, 3, bands="B4,B8A")
    assert picked.centers == pytest.approx(SPECTRA[:, 2:], abs=10)
    june = fcmseg.segment(files(*(f"{band}_june" for band in BANDS)), 3)
    july = fcmseg.segment(files(*(f"{band}_july" for band in BANDS)), model=june)
    assert (july.labels == TRUTH).all()


def test_bands_of_mixed_resolution_and_a_coarse_cloud_layer(tmp_path):
    coarse = {"transform": from_origin(500_000, 4_000_000, 20, 20)}
    quality = np.full((35, 45), 4, np.uint8)
    quality[:10, :5], quality[30:] = 9, 3
    files = [
        write(tmp_path / "s_B11.tif", VALUES[0, ::2, ::2], **coarse),
        write(tmp_path / "s_B08.tif", VALUES[2:]),
    ]
    layer = write(tmp_path / "quality.tif", quality, **coarse)
    clear = np.kron(quality == 4, np.ones((2, 2), bool))
    for choice in ({"mask_values": [4, 5]}, {"mask_exclude": [3, 9]}, {"mask_bits": [0]}):
        labels = fcmseg.segment(files, 3, mask=layer, **choice).labels
        assert ((labels > 0) == clear).all()
        assert np.mean(labels[clear] == TRUTH[clear]) > 0.98


def test_a_small_polygon_in_a_large_scene_is_sampled_densely(tmp_path):
    values, truth = scene((1100, 1300))
    area = collection(box((480, 520), (570, 620)))
    labels = fcmseg.segment(write(tmp_path / "a.tif", values), 2, mask=area).labels
    assert np.count_nonzero(labels) == 40 * 50
    assert (labels[480:520, 570:620] == truth[480:520, 570:620] - 1).all()


@pytest.mark.parametrize("bands", ["red,4", "3-4", ["RED", 4]])
def test_bands_are_chosen_by_name_or_number(path, bands):
    assert fcmseg.segment(path, 3, bands=bands).centers == pytest.approx(SPECTRA[:, 2:], abs=10)


def test_a_single_band_index_and_a_grey_picture_saved_as_colour(tmp_path):
    red, nir = VALUES[2:].astype(np.float32)
    labels = fcmseg.segment(write(tmp_path / "a.tif", (nir - red) / (nir + red + 500)), 3).labels
    assert np.mean(labels == np.take([0, 1, 3, 2], TRUTH)) > 0.99
    grey = fcmseg.segment(np.stack([VALUES[3]] * 3), 3, channel_axis=0).labels
    assert (grey == np.take([0, 1, 3, 2], TRUTH)).all()


def test_areas_are_hectares_in_projected_and_geographic_coordinates(path, tmp_path):
    sizes = fcmseg.segment(path, 3).sizes
    assert [size.amount for size in sizes.values()] == pytest.approx(
        np.bincount(TRUTH.ravel())[1:] / 100, rel=2e-3
    )
    place = {"crs": "EPSG:4326", "transform": from_origin(0, 70, 0.5, 0.5)}
    result = fcmseg.segment(write(tmp_path / "b.tif", VALUES, **place), 3, window=32)
    edges = np.sin(np.radians(70 - 0.5 * np.arange(71)))
    on_a_sphere = -np.diff(edges)[:, None] * np.radians(0.5) * 6_371_000**2 / 1e4
    assert result.unit == "ha"
    for code, size in result.sizes.items():
        assert size.amount == pytest.approx(((code == TRUTH) * on_a_sphere).sum(), rel=0.01)


def test_the_files_open_in_a_gis_on_the_scenes_grid(tmp_path):
    values = scene(noise=600)[0]
    values[:, :4] = 0
    result = fcmseg.segment(write(tmp_path / "a.tif", values, nodata=0), 3, class_names={2: "wood"})
    result.save(tmp_path, uncertainty=True)
    with rasterio.open(tmp_path / "a_labels.tif") as labels, rasterio.open(tmp_path / "a.tif") as a:
        assert (labels.crs, labels.transform, labels.nodata) == (a.crs, a.transform, 0)
        assert "#{:02X}{:02X}{:02X}".format(*labels.colormap(1)[2]) == result.colors[1]
    with rasterio.open(tmp_path / "a_prob.tif") as maps:
        assert maps.descriptions == ("class 1", "wood", "class 3")
        assert (maps.dtypes[0], maps.nodata, maps.scales[0]) == ("uint8", 255, 0.004)
        stored = maps.read()
    assert (stored[:, :4] == 255).all()
    assert np.abs(stored[:, 4:] * 0.004 - result.probabilities[:, 4:]).max() <= 0.00201
    doubt = fcmseg.load(tmp_path / "a_uncertainty.tif").data
    assert np.abs(doubt - result.uncertainty)[4:].max() <= 0.00201


@pytest.mark.parametrize(
    ("name", "classes", "least"),
    [("amazon_landsat5", 4, 0.86), ("amazon_sentinel2", 4, 0.89), ("jasper_ridge", 4, 0.84)],
)
def test_real_scenes_come_within_reach_of_the_better_peer(data, name, classes, least):
    folder = data / "scenes" / name
    image = as_image(sorted(folder.glob("LT*")) or folder / "image.tif")
    assert fcmseg.segment(image, classes, reference=folder / "labels.tif").scores.accuracy > least

import json

import nibabel
import numpy as np
import pytest

import fcmseg
from fcmseg.core.threads import thread_limit
from fcmseg.errors import InputError, OptionError
from fcmseg.jobs.segmenting import pixels
from tests.jobs.landscapes import SPECTRA, regions, scene, volume

VALUES, TRUTH = volume()


def agreement(labels, truth):
    return np.mean(labels == truth)


def test_plain_memberships_can_be_checked_by_eye():
    image = np.repeat([0.0, 3.0], 50_000).reshape(200, 500)
    image[0, 0] = 1
    result = fcmseg.segment(image, 2, plain=True)
    assert result.centers.ravel() == pytest.approx([0, 3], abs=1e-4)
    assert result.probabilities[:, 0, 0] == pytest.approx([0.8, 0.2], abs=1e-4)


@pytest.mark.parametrize("channels", [1, 2])
def test_plain_is_the_estimator_on_every_voxel_in_the_mask(channels):
    image = np.stack([VALUES, volume(levels=(9, 5, 70), seed=1)[0]][:channels], axis=-1)
    mask = np.random.default_rng(0).random(TRUTH.shape) < 0.6
    result = fcmseg.segment(image, 3, mask=mask, plain=True, channel_axis=-1)
    expected = fcmseg.FuzzyCMeans(3, random_state=0).fit(image[mask])
    assert result.centers == pytest.approx(expected.cluster_centers_, abs=1e-3)
    assert pytest.approx(expected.membership_, abs=1e-4) == result.probabilities[:, mask].T
    assert not result.labels[~mask].any()
    assert not result.probabilities[:, ~mask].any()


@pytest.mark.parametrize("shape", [(30, 26, 18), (50, 41), (50, 41, 1), (1, 50, 41)])
def test_classes_come_in_rising_order_with_maps_that_sum_to_one(shape):
    values, truth = volume(tuple(n for n in shape if n > 1))
    result = fcmseg.segment(values.reshape(shape), 3)
    assert agreement(result.labels, truth.reshape(shape)) > 0.999
    assert (result.labels.dtype, result.probabilities.dtype) == (np.uint8, np.float32)
    assert result.probabilities.sum(axis=0) == pytest.approx(1, abs=1e-5)
    assert (result.probabilities.argmax(axis=0) + 1 == result.labels).all()
    assert result.centers.ravel() == pytest.approx([50, 100, 150], abs=2)


@pytest.mark.parametrize("shape", [(1, 6), (2, 3), (6, 1, 1), (1, 2, 3)])
def test_a_tiny_image_is_segmented_and_saved(shape, tmp_path):
    result = fcmseg.segment(np.reshape([1, 2, 1, 9, 8, 9], shape), 2)
    assert result.labels.ravel().tolist() == [1, 1, 1, 2, 2, 2]
    assert all(path.exists() for path in result.save(tmp_path))


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda v: v * 1000,
        lambda v: v * np.float32(1e-20),
        lambda v: v * np.float32(1e20),
        lambda v: v + 7,
        lambda v: v + np.float32(1e6),
        lambda v: v.astype(np.float64) + 1e12,
        lambda v: v.astype(np.uint8),
        lambda v: v.astype(">i2"),
        np.asfortranarray,
        lambda v: np.repeat(v, 2, axis=1)[:, ::2],
    ],
)
def test_units_types_and_layout_change_no_label(change, plain):
    image = change(VALUES.round())
    image.flags.writeable = False
    assert (fcmseg.segment(image, 3, plain=plain).labels == TRUTH).all()


@pytest.mark.parametrize("plain", [False, True])
def test_values_that_are_not_finite_are_left_out_and_counted(plain):
    image = VALUES.copy()
    image[3, 4, :5], image[20, 20, 9], image[9, 9, 9] = np.nan, np.inf, -np.inf
    result = fcmseg.segment(image, 3, plain=plain)
    assert (result.labels == np.where(np.isfinite(image), TRUTH, 0)).all()
    assert np.isfinite(result.probabilities).all()
    assert result.record()["no_data"] == 7


def padded(values, fill):
    return np.pad(values, [(4, 2), (3, 5), (2, 2)], constant_values=fill)


@pytest.mark.parametrize("fill", [0, -1024, 75, 9999])
def test_a_constant_fill_at_the_border_is_background(fill):
    image = padded(VALUES.round(), fill)
    result = fcmseg.segment(image, 3)
    assert (result.labels == padded(TRUTH, 0)).all()
    share = pytest.approx(1 - TRUTH.size / image.size)
    assert result.record()["fill"] == {"value": [fill], "share": share}


def test_a_hole_of_a_fill_that_is_like_no_data_is_background_too():
    image = padded(VALUES, 0)
    image[12:16, 12:15, 8:11] = 0
    assert ((fcmseg.segment(image, 3).labels == 0) == (image == 0)).all()


def test_the_padding_of_one_channel_is_background():
    ct = padded(VALUES, -3024)
    mr = np.where(ct > -3024, 3 * ct, np.random.default_rng(0).rayleigh(9, ct.shape))
    result = fcmseg.segment([ct, mr], 3)
    assert (result.labels == padded(TRUTH, 0)).all()
    assert result.record()["fill"]["value"] == [-3024, None]


def test_the_fill_can_be_kept_and_plain_keeps_it():
    for options in ({"keep_fill": True}, {"plain": True}):
        assert (
            fcmseg.segment(padded(VALUES, 0), 4, **options).labels == padded(TRUTH + 1, 1)
        ).all()


def test_the_fills_value_inside_the_image_is_data():
    image = padded(VALUES.round(), 100)
    deep = (slice(8, -6), slice(7, -9), slice(6, -6))
    assert (image[deep] == 100).sum() > 50
    assert (fcmseg.segment(image, 3).labels[deep] == padded(TRUTH, 0)[deep]).all()


def test_flat_classes_and_clipped_noise_are_no_fill():
    assert (fcmseg.segment(TRUTH * 10, 3).labels == TRUTH).all()
    clipped = volume(levels=(0, 100, 200))[0].clip(0)
    assert (fcmseg.segment(clipped, 3).labels == TRUTH).all()


def test_a_tight_mask_keeps_what_it_holds_of_the_fill():
    mask = padded(TRUTH, 0) > 0
    mask[3, 10:12, 10] = True
    assert ((fcmseg.segment(padded(VALUES, 0), 3, mask=mask).labels > 0) == mask).all()


@pytest.mark.parametrize("height", [2e3, 1e6, 1e30])
def test_a_few_bright_voxels_change_no_other_label(height):
    image = volume(noise=12)[0]
    before = fcmseg.segment(image, 3).labels
    bright = np.random.default_rng(1).random(image.shape) < 0.002
    result = fcmseg.segment(np.where(bright, np.float32(height), image), 3)
    assert agreement(result.labels[~bright], before[~bright]) > 0.999
    assert (result.labels[bright] == 3).all()
    assert result.record()["outlier_share"] == pytest.approx(bright.mean())


@pytest.mark.parametrize("seed", range(3))
def test_a_small_class_far_from_the_rest_is_found_rather_than_a_large_one_split(seed):
    ct, truth = volume((50, 44, 30), noise=15, levels=(-1000, -100, 50), seed=seed)
    ct[4:10, 30:37, 3:9] += 1700
    truth[4:10, 30:37, 3:9] = 4
    assert agreement(fcmseg.segment(ct, 4, random_state=seed).labels, truth) > 0.999


def test_pixels_in_no_spatial_order_fill_every_class():
    noise = np.random.default_rng(0).normal(size=(60, 70, 6))
    assert (
        min(size.share for size in fcmseg.segment(noise, 4, channel_axis=-1).sizes.values()) > 0.1
    )


def test_small_bright_objects_on_a_blank_are_the_class_that_is_wanted():
    image = np.random.default_rng(0).normal(100, 3, (200, 150))
    image[40:48, 90:98] += 500
    assert ((fcmseg.segment(image, 2).labels == 2) == (image > 300)).all()


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(("image", "count"), [(np.ones((9, 8)), 1), (regions((9, 8)) > 1, 2)])
def test_too_few_distinct_values_are_refused_with_both_counts(image, count, plain):
    with pytest.raises(InputError, match=f"{count} distinct.* 3 clusters"):
        fcmseg.segment(image, 3, plain=plain)
    assert (fcmseg.segment(image, 1, plain=plain, keep_fill=True).labels == 1).all()


@pytest.mark.parametrize("plain", [False, True])
def test_an_empty_mask_is_refused(plain):
    with pytest.raises(InputError, match=r"no pixel with data.* inside the mask"):
        fcmseg.segment(VALUES, 3, mask=np.zeros(TRUTH.shape), plain=plain)


def test_a_seed_gives_the_same_bits_on_any_threads_and_leaves_numpy_alone():
    image, state = scene((600, 530), noise=400)[0], np.random.get_state()[1].copy()  # noqa: NPY002
    maps = []
    for threads in (1, 3):
        with thread_limit(threads):
            maps.append(fcmseg.segment(image, 3, channel_axis=0).probabilities)
    assert np.array_equal(*maps)
    other = fcmseg.segment(image, 3, channel_axis=0, random_state=5).labels
    assert agreement(other, maps[0].argmax(axis=0) + 1) > 0.999
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_smoothing_removes_noise_and_can_be_switched_off():
    image, truth = volume(noise=20)
    assert agreement(fcmseg.segment(image, 3).labels, truth) > 0.97
    assert agreement(fcmseg.segment(image, 3, smoothing=False).labels, truth) < 0.85


def test_a_bias_field_is_removed_and_can_be_switched_off():
    image, truth = volume((48, 40, 30), noise=3)
    image *= np.linspace(0.72, 1.28, 30, dtype=np.float32)
    assert agreement(fcmseg.segment(image, 3).labels, truth) > 0.995
    assert agreement(fcmseg.segment(image, 3, bias=False).labels, truth) < 0.99


def test_an_mr_image_beside_a_ct_loses_its_field_and_the_ct_is_left_alone():
    ct = volume(noise=10, levels=(-800, 40, 50), seed=1)[0]
    mr = volume(noise=2, levels=(50, 100, 130))[0] * np.linspace(0.8, 1.2, 26)[:, None]
    result = fcmseg.segment([ct, mr], 3)
    assert agreement(result.labels, TRUTH) > 0.995
    assert result.record()["bias_field"]["gain_range"][0] == [1, 1]


def test_voxels_in_no_spatial_order_are_not_smoothed():
    order = np.random.default_rng(0).permutation(TRUTH.size).reshape(TRUTH.shape)
    assert (fcmseg.segment(VALUES.ravel()[order], 3).labels == TRUTH.ravel()[order]).all()


def test_a_channel_of_noise_has_no_say():
    noise = np.random.default_rng(3).normal(0, 1e4, TRUTH.shape)
    result = fcmseg.segment([VALUES, noise], 3, init=[[50, 0], [100, 0], [150, 0]])
    assert agreement(result.labels, TRUTH) > 0.999
    assert result.centers[:, 0] == pytest.approx([50, 100, 150], abs=2)


def test_given_centres_keep_their_order():
    assert (
        fcmseg.segment(VALUES, init=[140, 60, 100]).labels == np.take([0, 2, 3, 1], TRUTH)
    ).all()


def test_the_search_finds_the_count_and_is_recorded():
    values, truth = scene()
    result = fcmseg.segment(values, "auto", m="search", distance="euclidean", channel_axis=0)
    assert (result.labels == truth).all()
    assert result.centers == pytest.approx(SPECTRA, abs=5)
    assert result.record()["selection"]["n_clusters"] == 3


def test_a_volume_in_slabs_is_saved_as_the_whole_would_be(tmp_path, monkeypatch):
    image = nibabel.Nifti1Image(np.asfortranarray(padded(volume(noise=15)[0], 0)), np.eye(4))
    whole = fcmseg.segment(image, 3, neighbourhood=1, bias=False)
    monkeypatch.setattr(pixels, "_WHOLE_VOLUME", 0)
    monkeypatch.setattr(pixels, "_SLAB", 36 * 34 * 5)
    in_slabs = fcmseg.segment(image, model=whole)
    assert len(in_slabs.windows) == 5
    in_slabs.save(tmp_path)
    assert (fcmseg.load(tmp_path / "image_labels.nii.gz").data == whole.labels).all()
    saved = fcmseg.load(tmp_path / "image_prob_2.nii.gz").data
    assert np.allclose(saved, whole.probabilities[1], atol=1e-5)
    record = json.loads((tmp_path / "image_result.json").read_text())
    assert record["total"] == pytest.approx(TRUTH.size / 1000)
    assert agreement(fcmseg.segment(image, 3).labels, padded(TRUTH, 0)) > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"n_clusters": 5000},
        {"m": 0.5},
        {"m": "auto"},
        {"distance": "cosine"},
        {"plain": True, "bias": True},
        {"n_clusters": 3, "train": TRUTH},
        {"adapt": True},
        {"mask_values": [1]},
        {"bands": "2"},
        {"init": [[1, 2], [3]]},
        {"neighbourhood": -1},
        {"random_state": -1},
        {"device": "tpu"},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(OptionError):
        fcmseg.segment(VALUES, **options)

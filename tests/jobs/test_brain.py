import json
import warnings

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from fcmseg import FcmsegWarning, dice, segment_brain
from fcmseg.anatomy.extraction.bone import without_bone
from fcmseg.core.threads import thread_limit
from fcmseg.errors import InputError, OptionError
from tests.anatomy import brains, heads
from tests.anatomy.brains import accuracy, nifti, scan

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def usual():
    return segment_brain(scan(bias=0.3))


def shifted(millimetres):
    affine = brains.AFFINE.copy()
    affine[0, 3] += millimetres
    return affine


class TestMaps:
    def test_they_are_the_true_fractions(self, usual):
        assert accuracy(usual.labels) > 0.99
        errors = (usual.probabilities - brains.fractions())[:, brains.mask()]
        assert np.sqrt(np.square(errors).mean()) < 0.07
        np.testing.assert_allclose(usual.centers[:, 0], brains.LEVELS["t1"], rtol=0.05)

    def test_labels_are_their_argmax_and_volumes_their_sums(self, usual):
        maps, inside = usual.probabilities, brains.mask()
        np.testing.assert_allclose(maps.sum(axis=0), inside, atol=1e-5)
        np.testing.assert_array_equal(usual.labels, (maps.argmax(axis=0) + 1) * inside)
        volumes = [size.amount for size in usual.sizes.values()]
        np.testing.assert_allclose(volumes, maps.sum(axis=(1, 2, 3)) * 0.008, rtol=1e-4)
        true = brains.fractions().sum(axis=(1, 2, 3)) * 0.008
        np.testing.assert_allclose(volumes[1:], true[1:], rtol=0.02)

    def test_the_brightest_white_matter_is_all_white_matter(self):
        values = brains.values()
        brightest = np.unravel_index(values.argmax(), values.shape)
        assert segment_brain(nifti(values)).probabilities[2][brightest] > 0.999

    @pytest.mark.filterwarnings("ignore::fcmseg.FcmsegWarning")
    def test_smoothing_and_the_field_each_help(self):
        image = scan(noise=9, bias=0.4)
        both = accuracy(segment_brain(image).labels)
        for off in ("smoothing", "bias"):
            without = segment_brain(image, contrast="t1", **{off: False})
            assert both > accuracy(without.labels) + 0.01

    @pytest.mark.parametrize("noise", [1, 12])
    def test_an_image_free_of_bias_loses_nothing(self, noise):
        found, plain = (segment_brain(scan(noise=noise), bias=bias) for bias in (True, False))
        np.testing.assert_array_equal(found.probabilities, plain.probabilities)

    @pytest.mark.parametrize("contrast", ["t1", "t2"])
    def test_a_strong_field(self, contrast):
        gain = np.exp(np.linspace(-0.55, 0.55, brains.SHAPE[1]))[:, None]
        assert accuracy(segment_brain(nifti(brains.values(contrast) * gain)).labels) > 0.97

    def test_noise_is_removed_from_an_interpolated_scan(self):
        cut, affine = np.s_[:, :, 16:36], np.diag([0.5, 0.5, 1, 1])
        fine = brains.values(noise=11)[cut].repeat(2, axis=0).repeat(2, axis=1)
        found = segment_brain(nifti(fine, affine), contrast="t1")
        assert found.details["noise"] == pytest.approx([11], rel=0.15)
        assert accuracy(found.labels[::2, ::2], brains.fractions()[:, *cut]) > 0.95

    def test_three_flat_values(self):
        image = nifti(np.uint8([0, 30, 75, 100])[brains.labels()])
        np.testing.assert_array_equal(segment_brain(image).labels, brains.labels())


class TestInvariance:
    @pytest.mark.parametrize("scale", [1e-20, 1000, 1e20])
    def test_units(self, usual, scale):
        found = segment_brain(nifti(brains.values(bias=0.3) * np.float32(scale)))
        assert np.mean(found.labels != usual.labels) < 1e-4

    def test_axis_order_and_flips(self, usual):
        turn = [[2, -1], [0, 1], [1, -1]]
        found = segment_brain(scan(bias=0.3).as_reoriented(turn))
        np.testing.assert_array_equal(found.labels, nib.apply_orientation(usual.labels, turn))

    def test_threads_and_a_read_only_input(self, usual):
        values = brains.values(bias=0.3)
        values.flags.writeable = False
        with thread_limit(1):
            found = segment_brain(nifti(values))
        np.testing.assert_array_equal(found.probabilities, usual.probabilities)

    def test_z_scores(self, usual):
        values = brains.values(bias=0.3)
        found = segment_brain(nifti((values - values.mean()) / values.std()))
        assert np.mean(found.labels != usual.labels) < 1e-4

    def test_z_scores_within_the_brain(self):
        values, inside = brains.values(bias=0.3), brains.mask()
        scores = (values - values[inside].mean()) / values[inside].std() * inside
        assert accuracy(segment_brain(nifti(scores), inside).labels) > 0.98

    def test_a_few_very_bright_voxels_and_some_nan(self, usual):
        values = brains.values(bias=0.3)
        values[30, 20:40:2, 12] = 1e5
        values[20, 30, 20:24] = np.nan
        found = segment_brain(nifti(values), brains.mask())
        assert not found.labels[20, 30, 20:24].any()
        assert np.mean(found.labels != usual.labels) < 1e-3


class TestShapes:
    def test_a_fourth_axis_of_one_with_no_size(self, usual):
        image = nifti(brains.values(bias=0.3)[..., None])
        image.header["pixdim"][4] = 0
        np.testing.assert_array_equal(segment_brain(image).labels, usual.labels)

    @pytest.mark.parametrize(
        "cut", [np.s_[:, :, 26], np.s_[:, :, 26:27], np.s_[:, 30:31], np.s_[:, :, 25:27]]
    )
    @pytest.mark.filterwarnings("ignore:.* of the brain, outside the usual")
    def test_a_slice_or_two(self, cut):
        found = segment_brain(nifti(brains.values(bias=0.2)[cut]))
        assert accuracy(found.labels, brains.fractions()[:, *cut]) > 0.98

    def test_thick_slices(self):
        truth = brains.fractions().reshape(3, 58, 70, 26, 2).mean(axis=-1)
        truth = truth * (truth.sum(axis=0) > 0.99)
        noise = np.random.default_rng(0).normal(0, 3, truth.shape[1:]) * truth.any(axis=0)
        image = nifti(np.tensordot(brains.LEVELS["t1"], truth, 1) + noise, np.diag([2, 2, 4, 1]))
        assert accuracy(segment_brain(image).labels, truth) > 0.98


class TestContrasts:
    @pytest.mark.parametrize("contrast", brains.LEVELS)
    def test_names_are_right_with_or_without_being_told(self, contrast):
        image = scan(contrast, bias=0.2)
        found = segment_brain(image)
        assert found.details["contrast"] == [contrast]
        assert accuracy(found.labels) > 0.96
        told = segment_brain(image, contrast=contrast.upper())
        np.testing.assert_array_equal(told.labels, found.labels)

    def test_a_contrast_that_the_anatomy_belies_is_doubted(self):
        with pytest.warns(FcmsegWarning) as doubts:
            found = segment_brain(scan("t2"), contrast="t1")
        assert any("check --contrast" in text for text in found.warnings)
        assert found.warnings == [str(doubt.message) for doubt in doubts]

    def test_if_it_cannot_be_told_the_user_is_asked(self):
        cubes = np.random.default_rng(0).choice([30.0, 75, 100], (15, 18, 13))
        image = nifti(np.kron(cubes, np.ones((4, 4, 4)))[:58, :70] * brains.mask())
        with pytest.raises(InputError, match="state it with --contrast"):
            segment_brain(image, brains.mask())

    def test_several_are_better_than_one_and_are_each_named(self):
        images = [scan(c, 9, 0.2 - 0.2 * i, seed=i) for i, c in enumerate(["t2", "t1", "pd"])]
        found = segment_brain(images)
        assert found.details["contrast"] == ["t2", "t1", "pd"]
        assert accuracy(found.labels) > accuracy(segment_brain(images[1]).labels) + 0.003

    @pytest.mark.parametrize("kind", ["noise", "blurred", "repeated", "constant"])
    def test_a_channel_that_tells_little_does_little_harm(self, usual, kind):
        other = {
            "noise": np.random.default_rng(1).normal(500, 100, brains.SHAPE),
            "blurred": ndimage.gaussian_filter(brains.values("t2", seed=1), (0, 0, 1.5)),
            "repeated": brains.values(bias=0.3),
            "constant": np.ones(brains.SHAPE),
        }[kind]
        found = segment_brain([scan(bias=0.3), nifti(other)])
        assert accuracy(found.labels) > accuracy(usual.labels) - 0.01

    @pytest.mark.parametrize(
        ("contrast", "message"), [("dwi", "one of t1, t2, pd, flair"), ("t1,t2", "has 1")]
    )
    def test_wrong_names(self, contrast, message):
        with pytest.raises(OptionError, match=message):
            segment_brain(scan(), contrast=contrast)

    @pytest.mark.parametrize("cut", ["zeros", "grid"])
    def test_where_one_scan_ends_there_are_no_labels_and_a_warning(self, usual, cut):
        t2 = brains.values("t2", seed=1)
        t2[:, :, 34:] = 0
        images = [scan(bias=0.3), nifti(t2 if cut == "zeros" else t2[:, :, :34])]
        with pytest.warns(FcmsegWarning, match="of the brain lacks data"):
            found = segment_brain(images, resample=True)
        assert not found.labels[:, :, 34:].any()
        assert np.mean(found.labels[:, :, :34] == usual.labels[:, :, :34]) > 0.98

    def test_csf_that_is_0_on_a_flair_is_not_missing(self):
        flair = brains.values("flair", seed=1) * (brains.labels() > 1)
        np.testing.assert_array_equal(
            segment_brain([scan(), nifti(flair)]).labels > 0, brains.mask()
        )

    def test_a_moved_head_is_refused_or_aligned(self):
        images = [scan(), nifti(np.roll(brains.values("t2", seed=1), 2, axis=1))]
        with pytest.raises(InputError, match=r"out of register.*--register"):
            segment_brain(images)
        assert accuracy(segment_brain(images, register=True).labels) > 0.99


class TestMasks:
    @pytest.mark.parametrize(
        "mask",
        [
            nifti(brains.mask() * np.uint8(255)),
            nifti(brains.mask() * np.float32(0.98), shifted(1e-5)),
            nifti(brains.mask().astype(np.uint8)).as_reoriented([[1, -1], [2, 1], [0, 1]]),
            nifti(ndimage.binary_dilation(brains.mask(), iterations=2).astype(np.uint8)),
        ],
        ids=["255", "floats, rounded", "turned", "past the stripped brain"],
    )
    def test_accepted(self, usual, mask):
        np.testing.assert_array_equal(segment_brain(scan(bias=0.3), mask).labels, usual.labels)

    @pytest.mark.parametrize("affine", [shifted(10), brains.AFFINE @ np.diag([1.1, 1, 1, 1])])
    @pytest.mark.filterwarnings("ignore::fcmseg.FcmsegWarning")
    def test_another_grid_needs_resample(self, affine):
        mask = nifti(brains.mask().astype(np.uint8), affine)
        with pytest.raises(InputError, match="--resample"):
            segment_brain(scan(), mask)
        labelled = segment_brain(scan(), mask, "t1", resample=True).labels > 0
        assert 0.7 < labelled[brains.mask()].mean() < 0.99

    def test_past_a_z_scored_brain(self):
        values, loose = brains.values(), ndimage.binary_dilation(brains.mask(), iterations=2)
        found = segment_brain(nifti((values - values.mean()) / values.std()), loose)
        np.testing.assert_array_equal(found.labels > 0, brains.mask())

    def test_one_without_csf_leaves_the_cortex_grey(self):
        tight = brains.mask() & (brains.fractions()[0] < 0.1)
        with pytest.warns(FcmsegWarning) as doubts:
            found = segment_brain(scan(), tight)
        assert str(doubts[0].message).startswith("CSF is")
        assert accuracy(found.labels, brains.fractions() * tight) > 0.98

    @pytest.mark.parametrize("contrast", ["t2", "pd"])
    def test_a_rim_of_bone_takes_no_class(self, contrast):
        rim = ndimage.binary_dilation(brains.mask(), iterations=2) & ~brains.mask()
        values = brains.values(contrast)
        values[rim] = np.random.default_rng(0).uniform(8, 20, rim.sum())
        found = segment_brain(nifti(values), rim | brains.mask())
        assert found.details["contrast"] == [contrast]
        assert not found.labels[rim].any()
        assert accuracy(found.labels, brains.fractions() * [[[[0]]], [[[1]]], [[[1]]]]) > 0.96

    def test_empty(self):
        with pytest.raises(InputError, match="is empty"):
            segment_brain(scan(), np.zeros(brains.SHAPE, bool))

    def test_a_mask_given_as_the_image(self):
        with pytest.raises(InputError, match=r"1 distinct value.*3 tissues"):
            segment_brain(nifti(brains.mask().astype(np.uint8)))

    def test_a_tiny_one_is_doubted(self):
        mask = np.zeros(brains.SHAPE, bool)
        mask[20:22, 30:33, 20] = True
        with pytest.warns(FcmsegWarning):
            found = segment_brain(scan(), mask, "t1")
        assert "only 6 voxels" in found.warnings[0]


class TestPriors:
    def atlas(self):
        return [nifti(ndimage.gaussian_filter(255 * one, 1.0)) for one in brains.fractions()]

    def test_they_help_a_noisy_scan(self):
        image = scan(noise=12)
        with_atlas, without = (
            np.square(segment_brain(image, priors=priors).probabilities - brains.fractions()).sum()
            for priors in (self.atlas(), None)
        )
        assert with_atlas < 0.95 * without

    def test_in_the_wrong_order_they_are_doubted(self):
        with pytest.warns(FcmsegWarning):
            found = segment_brain(scan(), priors=self.atlas()[::-1])
        assert any("order of --priors" in text for text in found.warnings)

    def test_refusals(self):
        with pytest.raises(OptionError, match="three maps"):
            segment_brain(scan(), priors=self.atlas()[:2])
        with pytest.raises(InputError, match="probability"):
            segment_brain(scan(), priors=[*self.atlas()[:2], nifti(np.zeros(brains.SHAPE))])
        with pytest.raises(InputError, match="--resample"):
            segment_brain(scan(), priors=[nifti(one, shifted(8)) for one in brains.fractions()])


def test_the_record_is_strict_json_and_has_the_findings(usual):
    record = json.loads(json.dumps(usual.record(), allow_nan=False))
    assert record["noise"] == pytest.approx([3], rel=0.1)
    assert record["bias_field"]["gain_range"][0] == pytest.approx([0.87, 1.15], abs=0.04)
    assert record["convergence"]["converged"]
    assert all(check["passed"] for check in record["checks"])


def test_low_contrast_is_doubted():
    with pytest.warns(FcmsegWarning):
        found = segment_brain(scan(noise=30), contrast="t1", smoothing=False)
    assert any("standard deviations from the next tissue" in text for text in found.warnings)


@pytest.mark.parametrize(
    ("case", "least"),
    [
        ("simulated/brainweb_1mm_n3_b20", [0.96, 0.96, 0.965]),
        ("simulated/brainweb_2mm_n7_b20", [0.92, 0.92, 0.93]),
        ("ibsr/IBSR_07", [0, 0.8, 0.88]),
    ],
)
def test_evaluation_scans(data, case, least):
    folder = data / "mri" / case
    scores = dice(segment_brain(folder / "t1.nii.gz").labels, folder / "labels.nii.gz")
    assert all(scores[label] > floor for label, floor in enumerate(least, 1))


def test_a_t1s_dim_csf_is_not_taken_for_bone():
    anatomy = heads.brain_anatomy()
    gain = np.exp(np.linspace(-0.9, 0.9, anatomy.shape[1]))[:, None]
    values = heads.scanned(anatomy) * gain
    assert np.array_equal(
        without_bone(values[None], anatomy > 0, heads.SPACING, np.zeros(1)), anatomy > 0
    )


def test_a_field_is_kept_although_it_leaves_the_classes_no_crisper(data):
    folder = data / "mri/whole_head/brainweb"
    t2, truth = (nib.load(folder / f"{n}.nii.gz").slicer[::2, ::2, ::2] for n in ("t2", "labels"))
    gain = np.exp(np.linspace(-0.3, 0.3, t2.shape[2]))
    image = nifti(heads.noisy(t2.get_fdata() * gain, 12), t2.affine)
    with warnings.catch_warnings(action="ignore"):
        assert dice(segment_brain(image, truth).labels, truth)[3] > 0.8

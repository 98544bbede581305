import io

import numpy as np
from PIL import Image

import fcmseg
from tests.anatomy import brains


def test_a_far_off_background_does_not_wash_out_the_picture():
    values = np.where(brains.mask(), brains.values(), -3024)
    picture = fcmseg.segment_brain(brains.nifti(values), brains.mask()).picture()
    first_column = np.asarray(Image.open(io.BytesIO(picture)).convert("L"))[100:300, 60:200]
    assert np.mean((first_column > 60) & (first_column < 200)) > 0.1

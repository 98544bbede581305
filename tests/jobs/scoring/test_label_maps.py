import numpy as np
import pytest

import fcmseg
from fcmseg.errors import FcmsegError


def test_freesurfer_codes_become_tissues_and_unknown_ones_are_not_scored():
    atlas = [0, 4, 43, 24, 3, 1035, 12175, 17, 2, 41, 251, 4001, 30]
    tissues = [0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 1]
    scores = fcmseg.score(tissues, atlas, reference_map="freesurfer")
    assert (scores.accuracy, scores.unscored) == (1, 1)
    assert [row.name for row in scores.labels.values()] == ["CSF", "grey matter", "white matter"]


def test_bids_codes_become_tissues():
    scores = fcmseg.score([1, 2, 3, 4, 7, 8], [2, 3, 1, 0, 4, 2], predicted_map="BIDS")
    assert scores.accuracy == 1


def test_a_map_may_be_a_dictionary_pairs_or_a_table(tmp_path):
    table = tmp_path / "map.csv"
    table.write_text(
        "Name;From;To\nleft;2;1\nright;1;2\nboth;41.0;2\nunsure;9;ignore\n", "utf-8-sig"
    )
    for label_map in ({2: 1, 1: 2, np.int64(41): 2, 9: None}, "2=1, 1 = 2,41=2 9=ignore", table):
        scores = fcmseg.score([1, 2, 2, 5, 1], [2, 1, 41, 5, 9], reference_map=label_map)
        assert (scores.accuracy, scores.unscored, list(scores.labels)) == (1, 1, [1, 2, 5])


@pytest.mark.parametrize(
    ("label_map", "message"),
    [
        ("2=a", "whole number"),
        ("2=3,4", "whole number"),
        ({1.5: 2}, "whole number"),
        ("2=3,2=4", "two labels"),
        ("fresurfer", "freesurfer, bids"),
    ],
)
def test_a_bad_map_is_refused(label_map, message):
    with pytest.raises(FcmsegError, match=message):
        fcmseg.score([1], [1], reference_map=label_map)


def test_a_table_must_say_which_way_it_maps(tmp_path):
    (tmp_path / "map.csv").write_text("a,b\n1,2\n")
    with pytest.raises(FcmsegError, match="columns from and to"):
        fcmseg.score([1], [1], reference_map=tmp_path / "map.csv")

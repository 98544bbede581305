"""Fuzzy c-means segmentation of medical volumes, satellite scenes and tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fcmseg.errors import FcmsegError, FcmsegWarning

if TYPE_CHECKING:
    from fcmseg.batch.run import run_batch as run_batch
    from fcmseg.core.estimator import FuzzyCMeans as FuzzyCMeans
    from fcmseg.core.profiles import profile as profile
    from fcmseg.core.selection import search as search
    from fcmseg.core.threads import thread_limit as thread_limit
    from fcmseg.core.validity import validity as validity
    from fcmseg.io.image import Image as Image
    from fcmseg.io.load import load as load
    from fcmseg.jobs.brain import segment_brain as segment_brain
    from fcmseg.jobs.fuse import fuse as fuse
    from fcmseg.jobs.result import Segmentation as Segmentation
    from fcmseg.jobs.scoring.folders import score_folders as score_folders
    from fcmseg.jobs.scoring.labels import dice as dice
    from fcmseg.jobs.scoring.labels import score as score
    from fcmseg.jobs.scoring.soft import soft_dice as soft_dice
    from fcmseg.jobs.segment import segment as segment
    from fcmseg.jobs.tables.cluster import cluster as cluster

__version__ = "0.1.0"

# Each name is imported on first use: numba, scikit-learn and matplotlib cost seconds.
_HOMES = {
    "FuzzyCMeans": "core.estimator",
    "load": "io.load",
    "Image": "io.image",
    "cluster": "jobs.tables.cluster",
    "search": "core.selection",
    "validity": "core.validity",
    "profile": "core.profiles",
    "score": "jobs.scoring.labels",
    "dice": "jobs.scoring.labels",
    "soft_dice": "jobs.scoring.soft",
    "score_folders": "jobs.scoring.folders",
    "fuse": "jobs.fuse",
    "segment_brain": "jobs.brain",
    "run_batch": "batch.run",
    "segment": "jobs.segment",
    "Segmentation": "jobs.result",
    "thread_limit": "core.threads",
}

__all__ = ["FcmsegError", "FcmsegWarning", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fcmseg' has no attribute {name!r}")
    return getattr(import_module(f"fcmseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

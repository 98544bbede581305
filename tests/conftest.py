import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from fcmseg.cli.main import main
from tests.cluster import Cluster

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Call the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def data():
    """The evaluation data, which is not part of the repository."""
    folder = os.environ.get("FCMSEG_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FCMSEG_DATA does not name the evaluation data")
    return Path(folder)


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parents[1] / "data_samples"


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """A real Dask scheduler with two worker processes, on loopback."""
    pytest.importorskip("distributed")
    with Cluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster

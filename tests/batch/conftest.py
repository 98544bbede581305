import pytest

from fcmseg.batch.task import attempt
from fcmseg.batch.workers import Worker
from fcmseg.jobs.result import Segmentation


@pytest.fixture
def in_process(monkeypatch):
    """Cases run here and draw no picture: a worker takes seconds to start."""
    monkeypatch.setattr(Worker, "run", lambda self, task, threads, timeout: attempt(task))
    monkeypatch.setattr(Segmentation, "picture", lambda self: b"picture")
    monkeypatch.setattr("fcmseg.batch.run.thread_count", lambda: 1)

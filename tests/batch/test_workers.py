"""With real processes, which are killed in earnest."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import fcmseg
from fcmseg.batch.task import Outcome, attempt
from fcmseg.batch.workers import Worker, share_cores
from tests.batch.cohorts import cohort, images, start, statuses, wait_until

COUNT = 4
ALL_OK = {f"case{number}": "ok" for number in range(COUNT)}


@pytest.fixture
def scans(tmp_path):
    return cohort(tmp_path / "scans", COUNT)[0].parent


def is_writing(out):
    return any((out / ".fcmseg/unfinished").glob("*"))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def undisturbed(scans):
    for scan in scans.iterdir():
        result = fcmseg.segment_brain(scan)
        result.picture = lambda: b""
        result.save(scans.parent / "undisturbed")
    return images(scans.parent / "undisturbed")


@pytest.mark.parametrize(
    ("cores", "cases", "jobs", "threads", "shared"),
    [
        (8, 100, None, None, (8, 1)),
        (8, 2, None, None, (2, 4)),
        (8, 100, None, 4, (2, 4)),
        (8, 100, 3, None, (3, 2)),
        (8, 100, 1, 1, (1, 1)),
        (2, 100, 16, 16, (2, 1)),
    ],
)
def test_jobs_times_threads_fit_the_cores(cores, cases, jobs, threads, shared):
    assert share_cores(cores, cases, jobs, threads) == shared


def test_little_memory_means_fewer_jobs_of_more_threads(
    in_process, scans, tmp_path, monkeypatch, caplog
):
    (tmp_path / "memory.max").write_text("1500000000\n")
    monkeypatch.setattr("fcmseg.batch.workers._CONTAINER_LIMIT", tmp_path / "memory.max")
    monkeypatch.setattr("fcmseg.batch.run.thread_count", lambda: 4)
    with caplog.at_level("INFO", "fcmseg"):
        fcmseg.run_batch("brain", scans, tmp_path / "out")
    assert "1 job(s) of 4 thread(s)" in caplog.text


def test_stopped_killed_and_crashed_runs_add_up_to_an_undisturbed_one(scans, tmp_path):
    out = tmp_path / "out"
    command = ("brain", scans, "-o", out, "--jobs", 1)

    batch = start(*command)
    wait_until(lambda: (out / "case0_result.json").exists() and is_writing(out))
    batch.send_signal(signal.SIGTERM)
    assert "Traceback" not in batch.communicate()[1]
    assert batch.returncode == 130
    assert statuses(out)["case3"] == "failed"
    assert not is_writing(out)

    batch = start(*command)
    wait_until(lambda: is_writing(out))
    (worker,) = psutil.Process(batch.pid).children()
    batch.kill()
    batch.communicate()
    wait_until(lambda: has_ended(worker))
    assert not (out / "summary.csv").exists()

    batch = start(*command)
    wait_until(lambda: psutil.Process(batch.pid).children())[0].kill()
    assert "tried again" in batch.communicate()[1]
    assert batch.returncode == 0
    assert statuses(out) == ALL_OK
    assert images(out) == undisturbed(scans)


def test_jobs_that_share_a_folder_do_each_case_once(scans, tmp_path):
    batches = [start("brain", scans, "-o", tmp_path / "out", "--jobs", 1) for _ in range(2)]
    segmented = [int(batch.communicate()[0].split()[0]) for batch in batches]
    assert [batch.returncode for batch in batches] == [0, 0]
    assert sum(segmented) == COUNT
    assert statuses(tmp_path / "out") == ALL_OK


def test_a_case_that_always_crashes_costs_only_itself(in_process, scans, tmp_path, monkeypatch):
    def run(self, task, threads, timeout):
        return Outcome("crashed", "it crashed") if task.case.id == "case1" else attempt(task)

    monkeypatch.setattr(Worker, "run", run)
    assert fcmseg.run_batch("brain", scans, tmp_path / "out").failed == {"case1": "it crashed"}
    assert statuses(tmp_path / "out") == ALL_OK | {"case1": "failed"}


def test_a_case_that_takes_too_long_is_given_up(scans, tmp_path):
    batch = fcmseg.run_batch("brain", scans / "case0.nii.gz", tmp_path / "out", timeout=0.01)
    assert "--timeout" in batch.failed["case0"]


def test_a_cluster_that_loses_a_worker_gives_the_same_images(scheduler, scans, tmp_path):
    out = tmp_path / "out"
    with ThreadPoolExecutor(1) as background:
        batch = background.submit(
            fcmseg.run_batch, "brain", scans, out, scheduler=scheduler.address
        )
        wait_until(lambda: batch.done() or is_writing(out))
        scheduler.kill_a_worker()
        assert not batch.result().failed
    assert statuses(out) == ALL_OK
    assert images(out) == undisturbed(scans)


def test_an_absent_scheduler_is_one_line(run, scans, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("fcmseg.batch.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as unheard:  # bound but not listening, so the port is ours and refuses
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        code, _, err = run("batch", "brain", scans, "-o", tmp_path, "-q", "--scheduler", address)
    assert (code, err.count("\n")) == (1, 1)
    assert "no Dask scheduler answers" in err

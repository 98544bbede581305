import json
import subprocess
import sys
import time

PATIENCE = 120  # seconds


class Cluster:
    """`dask scheduler` and two `dask worker` processes. Its string is the scheduler's address."""

    def __init__(self, folder):
        self._folder = folder
        self._processes = []

    def __enter__(self):
        card = self._folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", card)
        deadline = time.monotonic() + PATIENCE
        while not (card.exists() and card.read_text().rstrip().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.05)
        self.address = json.loads(card.read_text())["address"]
        self._add_workers(2)
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def __str__(self):
        return self.address

    def kill_a_worker(self):
        """Kill the oldest worker outright, and start another in its place."""
        victim = self._processes.pop(1)
        victim.kill()
        victim.wait()
        self._add_workers(1)

    def _add_workers(self, count):
        from distributed import Client

        for _ in range(count):
            self._start("worker", self.address, "--nthreads", "1", "--no-nanny")
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=PATIENCE)

    def _start(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
        self._processes.append(
            subprocess.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL)
        )

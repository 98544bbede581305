"""Debian's chromium, driven over its DevTools pipe."""

import json
import os
import subprocess
from contextlib import contextmanager
from itertools import count

_FLAGS = (
    "--headless --disable-gpu --disable-dev-shm-usage --remote-debugging-pipe "
    "--disable-background-networking --disable-component-update --no-first-run "
    "--disable-quic --disable-sync --window-size=1400,1000"
)
if hasattr(os, "geteuid") and os.geteuid() == 0:  # it will not start as root otherwise
    _FLAGS += " --no-sandbox"


class Page:
    def __init__(self, process):
        self._process, self._numbers, self._unread = process, count(1), b""
        self._session = {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.events.append(self._receive())

    def evaluate(self, script):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def call(self, method, **params):
        request = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            self.events.append(message)
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "the browser ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def chromium(profile):
    # It listens on descriptor 3, and answers on 4.
    command = ["sh", "-c", f'exec chromium {_FLAGS} --user-data-dir="$0" 3<&0 4>&1 1>&2', profile]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield Page(process)
        finally:
            process.terminate()

"""The program that a worker runs: tasks come in on stdin, and outcomes go out on stdout."""

import gc
import logging
import os
import pickle
import sys
import threading
import warnings
from logging.handlers import BufferingHandler
from queue import SimpleQueue

from fcmseg.batch.task import Task, attempt
from fcmseg.core.threads import thread_limit


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    requests: SimpleQueue[tuple[Task, int]] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    messages = _captured_messages()
    is_warm = False
    while True:
        task, threads = requests.get()
        with thread_limit(threads):
            outcome = attempt(task)
        said = tuple(entry.getMessage() for entry in messages.buffer)
        messages.flush()
        pickle.dump(outcome._replace(messages=said), replies)
        replies.flush()
        gc.collect()  # a figure is a cycle, and holds on to its case's arrays
        if outcome.kind == "done" and not is_warm:
            gc.freeze()  # the libraries' objects are here to stay: later collections skip them
            is_warm = True


def _listen(requests: "SimpleQueue[tuple[Task, int]]") -> None:
    """The pipe closes when the batch ends or is killed, and no worker may outlive it."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _captured_messages() -> BufferingHandler:
    log, handler = logging.getLogger("fcmseg"), BufferingHandler(sys.maxsize)
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
    return handler


if __name__ == "__main__":
    serve()

import tracemalloc


def peak_bytes(work):
    work()  # compiled before it is measured
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

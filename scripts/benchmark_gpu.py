"""The GPU path beside a plain CuPy fuzzy c-means, and the CPU path's scaling with cores.

    python scripts/benchmark_gpu.py [gpu] [cores]

`gpu` needs an NVIDIA card with 16 GB, the cuda extra and CuPy.
"""

import numpy as np
from benchmark_engine import blobs
from timing import best_seconds, run_sections

from fcmseg.core.backends import place
from fcmseg.core.fitting import fit
from fcmseg.core.frame import Frame
from fcmseg.core.model import Model
from fcmseg.core.threads import spans, thread_limit, thread_map, usable_cores

SHAPES = [(120_000_000, 4, 6), (30_000_000, 10, 8), (2_000_000, 200, 16)]


def pass_seconds(samples, start):
    source = place(samples).source(Frame.around(start), None)
    return best_seconds(lambda: source.sums(Model(start, 2.0)), 10)


def cupy_pass(samples, norms, centers):
    """Matrix products and stored memberships."""
    distances = norms - 2 * samples @ centers.T + (centers**2).sum(axis=1)
    closeness = 1 / distances.clip(1e-12)
    pulls = (closeness / closeness.sum(axis=1, keepdims=True)) ** 2
    return (pulls.T @ samples / pulls.sum(axis=0)[:, None]).get()


def card_bandwidth():
    """Bytes per second of a copy, which reads and writes each once."""
    import cupy

    here, there = cupy.ones(2**28, "f4"), cupy.empty(2**28, "f4")
    wait = cupy.cuda.Device().synchronize
    return 2 * here.nbytes / best_seconds(lambda: (cupy.copyto(there, here), wait()), 10)


def compare_on_card(shape, bandwidth):
    import cupy

    samples, start = blobs(*shape)
    on_card = cupy.asarray(samples)
    norms, centers = (on_card**2).sum(axis=1, keepdims=True), cupy.asarray(start, "f4")
    theirs = best_seconds(lambda: cupy_pass(on_card, norms, centers))
    cupy.get_default_memory_pool().free_all_blocks()
    ours = pass_seconds(on_card, start)
    cpu, gpu = (
        fit(x, len(start), m=2, init=start, tol=0, max_iter=20).model.centers
        for x in (samples, on_card)
    )
    error = np.abs(cpu - gpu).max() / np.ptp(samples)
    print(
        f"  {shape}: {1e3 * ours:.2f} ms; one read {1e3 * samples.nbytes / bandwidth:.2f} ms; "
        f"CuPy {1e3 * theirs:.2f} ms; centres off by {error:.0e}"
    )


def gpu():
    bandwidth = card_bandwidth()
    print(f"One pass at m = 2, on a card that moves {bandwidth / 1e9:.0f} GB/s")
    for shape in SHAPES:
        compare_on_card(shape, bandwidth)


def cores():
    samples, start = blobs(*SHAPES[0])
    flat = samples.reshape(-1).view(np.int32)
    read = best_seconds(lambda: thread_map(lambda s: flat[s].max(), spans(len(flat), 2**22)))
    print(f"One CPU pass over {SHAPES[0]}; all cores read {samples.nbytes / read / 1e9:.0f} GB/s")
    for threads in sorted({min(2**power, usable_cores()) for power in range(8)}):
        with thread_limit(threads):
            seconds = pass_seconds(samples, start)
        print(f"  {threads} threads: {1e3 * seconds:.1f} ms, {read / seconds:.0%} of the bandwidth")


if __name__ == "__main__":
    run_sections(gpu, cores)

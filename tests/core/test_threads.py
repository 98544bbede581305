import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fcmseg.core.fitting import fit
from fcmseg.core.threads import spans, thread_count, thread_limit, thread_map
from tests.core import oracle

SAMPLES = oracle.blobs(200_000, 4, 4)[0]


def fitted_bits(_=None):
    with thread_limit(2):
        return fit(SAMPLES, 4).model.centers.tobytes()


def test_spans_cover_the_range():
    assert spans(7, 3) == [slice(0, 3), slice(3, 6), slice(6, 7)]
    assert spans(0, 3) == []


def test_results_keep_their_order_and_nested_calls_stay_on_their_thread():
    with thread_limit(2):
        found = thread_map(lambda n: (n, thread_count()), range(50))
    assert found == [(n, 1) for n in range(50)]


def test_an_error_on_any_thread_reaches_the_caller():
    both, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def fail_elsewhere(_):
        both.wait()
        return 1 / (threading.current_thread() is caller)

    with thread_limit(2), pytest.raises(ZeroDivisionError):
        thread_map(fail_elsewhere, range(2))


def test_concurrent_callers_get_the_same_bits():
    with ThreadPoolExecutor(4) as callers:
        assert set(callers.map(fitted_bits, range(8))) == {fitted_bits()}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_get_the_same_bits():
    expected = fitted_bits()
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert set(workers.map_async(fitted_bits, range(4)).get(60)) == {expected}

"""threadpoolctl, which comes with scikit-learn, is the independent witness."""

import threading

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

import prostate_ssm as pssm
from prostate_ssm.simulation.phantom import create_synthetic_pelvis
from prostate_ssm.threads import limit_blas_threads


def get_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def host_with_three_threads():
    with threadpool_limits(3, "blas"):
        if get_thread_counts() != {3}:
            pytest.skip("this BLAS has no pool whose size can be set")
        yield


@pytest.mark.parametrize("method", ["boundary-ssm", "levelset-gmm"])
def test_segmenting_uses_one_thread_and_gives_the_host_its_setting_back(method):
    seen = set()
    pssm.segment(create_synthetic_pelvis()[0], method, progress=lambda *_: seen.update(get_thread_counts()))
    assert (seen, get_thread_counts()) == ({1}, {3})


def test_the_setting_comes_back_after_an_error():
    with pytest.raises(ZeroDivisionError), limit_blas_threads():
        _ = 1 / 0
    assert get_thread_counts() == {3}


def test_the_setting_comes_back_only_after_the_last_of_overlapping_callers():
    entered, release = threading.Event(), threading.Event()

    @limit_blas_threads()
    def wait_for_release():
        entered.set()
        release.wait()

    worker = threading.Thread(target=wait_for_release)
    with limit_blas_threads():
        worker.start()
        entered.wait()
    during = get_thread_counts()
    release.set()
    worker.join()
    assert (during, get_thread_counts()) == ({1}, {3})

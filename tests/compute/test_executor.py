import os
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor
from contextlib import closing
from itertools import count, islice
from multiprocessing import get_all_start_methods

import dask
import psutil
import pytest
from distributed import LocalCluster

from featurebank.compute.cluster import Cluster
from featurebank.compute.executor import CRASHED, HUNG, Executor, run_chunks
from featurebank.compute.processes import Pool, drop_pools, kept_pool, start_in_worker
from featurebank.errors import FeaturebankError, first_line

CALLS = {
    **{f"before {n}": (abs, (-n,)) for n in range(5)},
    "fatal": (os._exit, (1,)),
    "wrong": (divmod, (1, 0)),
    **{f"after {n}": (abs, (-n,)) for n in range(5)},
}


@pytest.fixture
def pool():
    pool = Pool(2)
    yield pool
    pool.stop()
    drop_pools()


def assert_only_the_culprits_failed(outcomes):
    assert sorted(key for key, _ in outcomes) == sorted(CALLS)
    outcomes = dict(outcomes)
    assert outcomes.pop("fatal") == CRASHED and "by zero" in outcomes.pop("wrong").reason
    assert outcomes == {key: int(key[-1]) for key in outcomes}


def test_a_crash_costs_only_its_own_call(pool, tmp_path):
    executor = Executor(2, tmp_path)
    assert_only_the_culprits_failed(list(executor.run(CALLS)))


def test_a_call_gets_its_arguments_as_they_were_when_it_was_made(pool):
    growing, futures = {}, []
    for number in range(30):  # more than loky sends ahead
        futures.append(pool.submit(len, growing))
        growing[number] = None
    assert [future.result() for future in futures] == list(range(30))


def test_a_crash_does_not_leave_the_waiting_calls_to_one_worker(pool, tmp_path):
    calls = {"fatal": (os._exit, (1,))} | {str(n): (time.sleep, (0.01,)) for n in range(60)}
    calls["last"] = (os.getpid, ())
    outcomes = dict(Executor(2, tmp_path).run(calls))
    assert outcomes["fatal"] == CRASHED and len(outcomes) == len(calls)
    kept_pool(2).submit(abs, 1).result()  # a lone worker would now make way for two
    assert psutil.pid_exists(outcomes["last"])


def test_dropping_the_pools_passes_over_a_thread_that_is_only_starting(pool, monkeypatch):
    worker = psutil.Process(kept_pool(1).submit(os.getpid).result())
    starting = threading.Thread(name="QueueFeederThread")
    monkeypatch.setattr(threading, "enumerate", lambda: [starting])
    drop_pools()
    assert not worker.is_running()


def test_a_crash_on_a_cluster_costs_only_its_own_call(tmp_path):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, local_directory=tmp_path, **settings) as cluster,
        closing(Cluster(cluster.scheduler_address)) as workers,
    ):
        executor = Executor(1, tmp_path, workers)
        assert_only_the_culprits_failed(list(executor.run(CALLS)))
        assert dict(executor.run({"sum": (sum, (executor.share([1, 2]),))})) == {"sum": 3}


def test_results_come_as_they_finish_and_leaving_ends_the_rest(pool, tmp_path):
    executor = Executor(2, tmp_path)
    outcomes = executor.run({"slow": (time.sleep, (600,)), "quick": (os.getpid, ())})
    key, worker = next(outcomes)
    outcomes.close()
    assert key == "quick" and not psutil.pid_exists(worker)


def test_a_worker_that_died_while_idle_costs_no_call(pool, tmp_path):
    psutil.Process(kept_pool(1).submit(os.getpid).result()).kill()
    executor = Executor(1, tmp_path)
    assert dict(executor.run({"only": (abs, (-1,))})) == {"only": 1}


def test_with_a_time_limit_chunks_come_in_order_and_few_are_taken_ahead(pool):
    def work(chunk):
        time.sleep(0.1 * (chunk[0] % 3 == 0))
        return chunk[0]

    numbers = count()
    chunks = ([n] for n in numbers)
    outcomes = run_chunks(pool, chunks, lambda c: (work, (c,)), lambda: 4, lambda _: 60)
    assert [result for _, result in islice(outcomes, 10)] == list(range(10))
    assert next(numbers) <= 14


def slow_to_import(tmp_path, monkeypatch, in_worker):
    """A function whose module runs the given statement in workers only."""
    (tmp_path / "slow_start.py").write_text(
        f"import os, time\nif os.getpid() != {os.getpid()}: {in_worker}\n"
        "def nap(chunk): time.sleep(sum(chunk))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "slow_start", raising=False)
    return __import__("slow_start").nap


def test_the_start_of_a_worker_is_not_the_time_of_a_call(pool, tmp_path, monkeypatch):
    nap = slow_to_import(tmp_path, monkeypatch, "time.sleep(2)")
    outcomes = run_chunks(pool, [[0, 600, 0]], lambda c: (nap, (c,)), lambda: 1, lambda _: 1)
    assert list(outcomes) == [([0], None), ([600], HUNG), ([0], None)]


def test_a_worker_that_cannot_start_is_not_the_fault_of_a_call(pool, tmp_path, monkeypatch):
    nap = slow_to_import(tmp_path, monkeypatch, "os._exit(1)")
    with pytest.raises(BrokenExecutor):
        list(run_chunks(pool, [[0]], lambda c: (nap, (c,)), lambda: 1, lambda _: 60))


def test_a_crash_in_the_background_is_explained_and_the_next_call_works(pool):
    with pytest.raises(FeaturebankError, match="worker process died"):
        start_in_worker(os._exit, 1)()
    assert start_in_worker(abs, -1)() == 1


IN_A_CHILD = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
from featurebank.compute.processes import start_in_worker

def work(number):
    return start_in_worker(abs, number)()

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    work(0)
    with ProcessPoolExecutor(1, context) as children, context.Pool(1) as daemons:
        print(*children.map(work, [-1]), *daemons.map(work, [-2]), work(-3))
"""


@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & {*get_all_start_methods()}))
def test_a_users_own_worker_processes_can_have_workers_and_still_end(start, tmp_path):
    (script := tmp_path / "script.py").write_text(IN_A_CHILD)
    printed = subprocess.check_output([sys.executable, script, start], text=True, timeout=120)
    assert printed.split() == ["1", "2", "3"]


def test_the_reason_of_a_failure_is_one_line():
    assert first_line(ValueError("first\nsecond")) == "first"
    assert first_line(MemoryError()) == "MemoryError"

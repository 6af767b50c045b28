import faulthandler
import gc
import itertools
import signal
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest

from pgmgnn import ExactInference, FactorModel, LoopyBPInference
from pgmgnn.model.structure import PLANS
from pgmgnn.runtime import budget
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.signals import HeldSignals
from tests.builders import flat

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer"),
    # Python drops an interrupt that lands in a finaliser.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


class Sums(NamedTuple):
    totals: np.ndarray
    by_count: dict


def slow_sums(count):
    total = 0.0
    for index in range(count):
        total += np.sin(index)
    return Sums(np.full(2, total), {count: total}), np.zeros(3)


@contextmanager
def interrupt_after(seconds):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def interrupts(job, delays):
    """How many runs of the job were cut short."""
    count = 0
    for delay in delays:
        try:
            with interrupt_after(delay):
                job()
        except KeyboardInterrupt:
            count += 1
    return count


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGALRM"])
def test_a_signal_during_a_kernel_reaches_its_handler_afterwards(name):
    number = getattr(signal, name)
    compiled = kernel(slow_sums)
    compiled(1)

    def signal_during_the_kernel():
        threading.Timer(0.02, signal.pthread_kill, [threading.get_ident(), number]).start()
        while True:
            compiled(1_000_000)

    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal_during_the_kernel()
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, before)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGALRM"])
def test_a_handler_in_c_stays_during_and_after_a_hold(name, tmp_path):
    number = getattr(signal, name)
    heard = []
    before = signal.signal(number, lambda *_: heard.append(number))
    with (tmp_path / "dump").open("w") as dump:
        faulthandler.register(number, dump, all_threads=False, chain=True)
        try:
            with HeldSignals():
                signal.raise_signal(number)
                assert not heard
            signal.raise_signal(number)
        finally:
            faulthandler.unregister(number)
            signal.signal(number, before)
    assert len(heard) == 2
    assert (tmp_path / "dump").read_text().count("most recent call first") == 2


def first_two(values):
    return values[0] + values[1]


@pytest.mark.parametrize("result", [float, object])
def test_interrupts_while_compiling_and_loading_leave_all_in_order(empty_cache, result):
    first_two.__annotations__["return"] = result

    def new_kernel():
        compiled = kernel(first_two)
        assert compiled(np.ones(2)) == 2
        return compiled

    kernel(lambda: 1)()  # numba sets itself up.
    assert interrupts(new_kernel, [0.002, 0.004, 0.008]) == 3
    assert not list(empty_cache.glob("*-*-*"))[1:]  # They were heard before the compiler ended.
    new_kernel()
    assert interrupts(new_kernel, np.random.default_rng(0).uniform(1e-5, 3e-3, 60)) > 0
    assert new_kernel().dispatcher.stats.cache_hits
    assert gc.isenabled()
    assert budget.now() < (time.sleep(0.001) or budget.now())


@pytest.mark.parametrize("engine", [ExactInference, LoopyBPInference])
def test_a_query_survives_interrupts_at_random_moments(engine):
    random = np.random.default_rng(0)
    edges = [(a, b) for a, b in itertools.combinations(range(150), 2) if b - a in (1, 10)]
    tables = random.normal(0, 0.3, (len(edges), 2, 2))
    model = FactorModel.pairwise(random.normal(size=(150, 2)), edges, tables)

    def query():
        PLANS.clear()
        return flat(engine(model).marginals({0: 1}))

    expected = query()
    began = time.process_time()
    query()
    seconds = time.process_time() - began
    assert interrupts(query, random.uniform(1e-5, seconds, 150)) > 30
    assert query() == pytest.approx(expected, abs=1e-12)

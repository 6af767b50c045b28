import os
import shutil
import signal
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given, settings

from pgmgnn import AutoInference
from pgmgnn.model.structure import PLANS
from pgmgnn.runtime import budget, compiled, compiler, files, kernel_cache
from pgmgnn.runtime.compiled import kernel
from tests.builders import flat
from tests.strategies import cases_with_models

HEAD = "from pgmgnn.runtime.compiled import kernel\n"
CALLER = HEAD + "from pgmgnn.inner import inner\n@kernel\ndef outer(): return inner()"
PROGRAM = "from pgmgnn.outer import outer; print(outer(), len(outer.dispatcher.stats.cache_hits))"


def test_a_kernel_is_compiled_again_when_one_that_it_calls_changes(tmp_path):
    package = tmp_path / "pgmgnn"
    (package / "runtime").mkdir(parents=True)
    (package / "__init__.py").touch()
    for module in budget, compiled, compiler, files, kernel_cache:
        shutil.copy(module.__file__, package / "runtime")
    (package / "outer.py").write_text(CALLER)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA")}

    def answer_and_cache_hits(value):
        (package / "inner.py").write_text(f"{HEAD}@kernel\ndef inner(): return {value}")
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert answer_and_cache_hits(7) == ["7", "0"]
    assert answer_and_cache_hits(7) == ["7", "1"]
    assert answer_and_cache_hits(8) == ["8", "0"]


def test_compiling_is_off_the_clock():
    readings = []

    def read_clock_twice():
        readings.extend(budget.now() for _ in range(2))

    numba.extending.overload(read_clock_twice)(lambda: read_clock_twice() or (lambda: None))
    kernel(lambda: read_clock_twice())()
    assert readings[0] == pytest.approx(readings[-1], rel=0, abs=1e-7)
    assert budget.now() > readings[-1]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer on CPU time")
def test_an_interrupt_inside_a_kernel_is_not_a_system_error():
    @kernel
    def slow_arrays(count):
        total = 0.0
        for index in range(count):
            total += np.sin(index)
        return np.full(2, total), np.zeros(3)

    slow_arrays(1)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        with pytest.raises(KeyboardInterrupt):
            slow_arrays(20_000_000)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@settings(max_examples=25)
@given(cases_with_models())
def test_plain_python_eliminates_as_the_kernels_do(pair):
    def answers():
        PLANS.clear()
        inference = AutoInference(pair[1])
        result = inference.marginals(pair[0].evidence)
        return [*flat(result), result.log_z, inference.mpe(pair[0].evidence).log_score]

    with compiled.interpreting():
        plain = answers()
    assert plain == pytest.approx(answers(), abs=1e-12)


def test_it_says_once_on_a_terminal_that_it_compiles(tmp_path, capsys, monkeypatch):
    kernel_cache._say_once.cache_clear()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    doubled = kernel(lambda value: 2 * value)
    assert [doubled(1), doubled(2.5)] == [2, 5]
    assert capsys.readouterr().err.count("compiling") == 1

import sys

import numba
import pytest
from hypothesis import given, settings

from pgmgnn import AutoInference
from pgmgnn.model.structure import PLANS
from pgmgnn.runtime import budget, compiled, compiler
from pgmgnn.runtime.compiled import kernel
from tests.builders import flat
from tests.strategies import cases_with_models


def test_compiling_is_off_the_clock(empty_cache):
    readings = []

    def read_clock_twice():
        readings.extend(budget.now() for _ in range(2))

    numba.extending.overload(read_clock_twice)(lambda: read_clock_twice() or (lambda: None))
    kernel(lambda: read_clock_twice())()
    assert readings[0] == pytest.approx(readings[-1], rel=0, abs=1e-7)
    assert budget.now() > readings[-1]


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


def test_it_says_once_on_a_terminal_that_it_compiles(empty_cache, capsys, monkeypatch):
    compiler._say_once.cache_clear()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    doubled = kernel(lambda value: 2 * value)
    assert [doubled(1), doubled(2.5)] == [2, 5]
    assert capsys.readouterr().err.count("compiling") == 1

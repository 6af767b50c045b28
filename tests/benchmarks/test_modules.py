import importlib
import pkgutil

import pytest

import benchmarks

NAMES = [found.name for found in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]


@pytest.mark.parametrize("name", NAMES)
def test_each_benchmark_loads_and_says_what_it_measures(name):
    assert importlib.import_module(name).__doc__

"""Running HiGHS, here or in a process of its own. That process runs this file as a script."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import highspy
import numpy as np

_OPTIONS = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": 0.0}
_STATUS = highspy.HighsModelStatus
_SOUND = _STATUS.kOptimal, _STATUS.kTimeLimit, _STATUS.kInterrupt
_POLL_SECONDS = 0.05


class Programme(NamedTuple):
    """Minimise `costs @ x` for x in [0, 1], such that `A @ x == sums`. A is stored by columns."""

    costs: np.ndarray
    sums: np.ndarray
    column_start: np.ndarray
    rows: np.ndarray
    coefficients: np.ndarray
    num_whole: int  # The first columns must be 0 or 1.
    start: np.ndarray  # a feasible x


# This is the best x, a cost that no x is below, and whether the two meet. None is a failure.
Outcome = tuple[np.ndarray, float, bool] | None


def run(programme: Programme, seconds: float, should_stop: Callable[[], bool]) -> Outcome:
    """HiGHS asks `should_stop` now and then, but never while it solves a linear relaxation."""
    highs = highspy.Highs()
    for name, value in (_OPTIONS | {"time_limit": seconds}).items():
        highs.setOptionValue(name, value)
    highs.passModel(_as_model(programme))
    size = len(programme.costs)
    highs.setSolution(size, np.arange(size, dtype=np.int32), programme.start)
    highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(should_stop()))
    highs.run()
    if (status := highs.getModelStatus()) not in _SOUND:
        return None
    best = np.array(highs.getSolution().col_value)
    return best, highs.getInfo().mip_dual_bound, status == _STATUS.kOptimal


def run_apart(programme: Programme, seconds: float, should_stop: Callable[[], bool]) -> Outcome:
    """Likewise, in a process that is killed as soon as `should_stop` says so."""
    with tempfile.TemporaryFile() as job:
        pickle.dump((tuple(programme), seconds), job)
        job.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=job,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # Ctrl-C in a terminal reaches that process too.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
    with process:
        while not should_stop():
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=_POLL_SECONDS)[0]
                return None if process.returncode else pickle.loads(output)
        process.kill()
    return None


def _as_model(programme: Programme) -> highspy.HighsLp:
    size = len(programme.costs)
    model = highspy.HighsLp()
    model.num_row_ = len(programme.sums)
    model.num_col_ = size
    model.col_cost_ = programme.costs
    model.col_lower_ = np.zeros(size)
    model.col_upper_ = np.ones(size)
    model.row_lower_ = model.row_upper_ = programme.sums
    whole = [highspy.HighsVarType.kInteger] * programme.num_whole
    model.integrality_ = whole + [highspy.HighsVarType.kContinuous] * (size - len(whole))
    model.a_matrix_.start_ = programme.column_start
    model.a_matrix_.index_ = programme.rows
    model.a_matrix_.value_ = programme.coefficients
    return model


if __name__ == "__main__":
    fields, limit = pickle.load(sys.stdin.buffer)
    pickle.dump(run(Programme(*fields), limit, lambda: False), sys.stdout.buffer)

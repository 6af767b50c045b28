import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The suite runs as one process per core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def uai_folder():
    """The UAI 2014 benchmark, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "uai"
    folder = Path(os.environ.get("PGMGNN_UAI", default))
    if not (folder / "mar").is_dir():
        pytest.skip("set PGMGNN_UAI to the folder of the UAI 2014 models")
    return folder


@pytest.fixture
def nothing_is_cheap(monkeypatch):
    """Small models then take the ways that hard ones do, in engines that are not exact."""
    from pgmgnn.errors import TooLargeError
    from pgmgnn.methods.exact import ExactSolver

    def plan(self, *arguments, plan=ExactSolver.plan):
        if self.has_fallback:
            raise TooLargeError("nothing is cheap")
        return plan(self, *arguments)

    monkeypatch.setattr(ExactSolver, "plan", plan)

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
def costs(monkeypatch):
    """A function that moves thresholds in the table of costs, until the test ends."""
    from pgmgnn.costs import COSTS
    from pgmgnn.model.structure import PLANS

    def move(**thresholds):
        for name, value in thresholds.items():
            monkeypatch.setattr(COSTS, name, value)
        PLANS.clear()

    yield move
    PLANS.clear()


@pytest.fixture
def nothing_is_cheap(costs):
    """Small models then take the ways that hard ones do, in engines that are not exact."""
    costs(cheap_work=0, small_work_per_variable=0, work_before_sampling=0)


@pytest.fixture
def no_shortcuts(costs, nothing_is_cheap):
    """Even a tree then goes to an approximate engine's own method."""
    costs(reduces=False)

"""`pgmgnn compile`."""

import warnings
from typing import Annotated

import typer


def compile_kernels(
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes to use. By default, one for each core.")
    ] = None,
) -> None:
    """Compile any kernel that is not yet cached, so that no query waits for it."""
    import joblib

    from pgmgnn.engines.warmup import JOBS

    # joblib takes a worker's growth for a leak, and restarts it. No job is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    count = min(jobs or joblib.cpu_count(), len(JOBS))
    joblib.Parallel(count, batch_size=1)(joblib.delayed(job)() for job in JOBS)
    print("the kernels are compiled")

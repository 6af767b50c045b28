"""`pgmgnn compile`."""

import warnings
from typing import Annotated

import typer


def compile_kernels(
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes to use. By default, one for each core.")
    ] = None,
) -> None:
    """Compile the kernels now, so that no query waits for them. For images and clusters."""
    import joblib

    from pgmgnn.engines.rehearsal import REHEARSALS

    # joblib takes a worker's growth for a leak, and restarts it. No job is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    count = min(jobs or joblib.cpu_count(), len(REHEARSALS))
    joblib.Parallel(count, batch_size=1)(joblib.delayed(rehearse)() for rehearse in REHEARSALS)
    print("the kernels are compiled")

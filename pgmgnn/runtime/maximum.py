"""A running maximum for the kernels' inner loops."""

from pgmgnn.runtime.compiled import inlined


@inlined
def larger(a: float, b: float) -> float:
    """`max`, for a result that is stored where `a` was read.

    LLVM turns `x[i] = max(x[i], y)` into a masked store, which takes many times as long as a plain
    one on some processors. It may not drop the addition of 0, so it stores every result.
    """
    return max(a, b) + 0.0

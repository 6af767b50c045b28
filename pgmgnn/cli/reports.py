"""An answer of `pgmgnn solve`, in each of the forms that it can be given in."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pgmgnn.cli.outputs import to_csv, to_screen
from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.engines.results import Assignment, Marginals
from pgmgnn.formats.uai_writer import format_map, format_mar, format_mmap, format_pr


@dataclass(frozen=True)
class Report:
    results: Sequence[Assignment | Marginals]
    uai: str
    table: pd.DataFrame
    fields: dict[str, Any]
    terminal_table: pd.DataFrame | None = None  # where it differs from the file's

    def for_terminal(self) -> str:
        table = self.table if self.terminal_table is None else self.terminal_table
        return "\n".join([to_screen(table), "", *map(repr, self.results)])

    def for_file(self, suffix: str) -> str:
        if suffix.lower() != ".json":
            return to_csv(self.table) if suffix.lower() == ".csv" else self.uai
        about = {
            "method": self.results[0].method,
            "exact": all(result.exact for result in self.results),
            "converged": all(result.converged for result in self.results),
        }
        return json.dumps(about | self.fields, indent=1, allow_nan=False) + "\n"


def report_marginals(model: FactorModel, result: Marginals, error_column: bool) -> Report:
    by_name = {
        variable: dict(zip(model.states(variable), marginal.tolist(), strict=True))
        for variable, marginal in result.items()
    }
    return Report(
        [result],
        format_mar(result.values()),
        result.to_frame(error=error_column),
        _z_fields(result) | {"marginals": by_name, "error": result.error},
        result.to_frame(error=result.error is not None),
    )


def report_z(result: Marginals, error_column: bool) -> Report:
    if result.log_z is None:
        raise ValueError("this checkpoint does not estimate Z; the general one does")
    if error_column and result.log_z_error is None:
        raise ValueError(f"--error: {result.method} has no estimate of its error in log Z")
    table = pd.DataFrame({"log_z": [result.log_z]})
    shown = table if result.log_z_error is None else table.assign(error=result.log_z_error)
    return Report(
        [result],
        format_pr(result.log_z),
        shown if error_column else table,
        _z_fields(result),
        shown,
    )


def report_state(model: FactorModel, result: Assignment) -> Report:
    uai = format_map([list(_values(model, result).values())])
    return Report([result], uai, _state_table(result), _state_fields(result))


def report_marginal_map(model: FactorModel, result: Assignment) -> Report:
    uai = format_mmap(_values(model, result))
    return Report([result], uai, _state_table(result), _state_fields(result))


def report_top(model: FactorModel, results: list[Assignment]) -> Report:
    """A file has a block of rows for each rank, and the terminal a column."""
    ranked = dict(enumerate(results, 1))
    blocks = [
        _state_table(result).assign(rank=rank, log_score=result.log_score, exact=result.exact)
        for rank, result in ranked.items()
    ]
    columns = {f"#{rank}": list(result.values()) for rank, result in ranked.items()}
    return Report(
        results,
        format_map([list(_values(model, result).values()) for result in results]),
        pd.concat(blocks)[["rank", "log_score", "exact", "variable", "state"]],
        {"top": [{"exact": result.exact} | _state_fields(result) for result in results]},
        pd.DataFrame({"variable": list(results[0])} | columns),
    )


def _z_fields(result: Marginals) -> dict[str, Any]:
    return {"log_z": result.log_z, "log_z_error": _finite(result.log_z_error)}


def _state_fields(result: Assignment) -> dict[str, Any]:
    bound = _finite(result.upper_bound)
    return {"log_score": result.log_score, "upper_bound": bound, "state": dict(result)}


def _finite(bound: float | None) -> float | None:
    """JSON has no infinity, and an infinite bound says as little as none."""
    return bound if bound is not None and math.isfinite(bound) else None


def _state_table(result: Assignment) -> pd.DataFrame:
    return pd.DataFrame(result.items(), columns=["variable", "state"])


def _values(model: FactorModel, result: Assignment) -> dict[int, int]:
    states = {model.domain.position(variable): state for variable, state in result.items()}
    return {at: model.domain.value(at, state) for at, state in states.items()}

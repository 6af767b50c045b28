"""A method whose network is loaded only when a model needs it, since torch takes seconds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pgmgnn.methods.method import Ability, Method
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import off_the_clock


@dataclass(frozen=True)
class Lazy(Method):
    """It passes each call on to the method that `load` gives, which should keep what it loads."""

    name: str
    abilities: Ability
    usual_seconds: float
    load: Callable[[], Method]

    def seconds(self, factors: Factors) -> float:
        return self.usual_seconds

    def __getattr__(self, call: str) -> Any:
        if call.startswith("_"):  # pickle looks for its hooks before the fields are set
            raise AttributeError(call)
        with off_the_clock():
            return getattr(self.load(), call)

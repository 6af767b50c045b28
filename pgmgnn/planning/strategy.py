"""An engine's methods, and the order in which a question tries them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.costs import COSTS
from pgmgnn.methods.elimination.method import ExactSolver, limited
from pgmgnn.methods.method import Ability, Method


@dataclass(frozen=True, eq=False)
class Strategy:
    name: str
    methods: tuple[Method, ...]  # the preferred first
    # The member of `methods` that eliminates within the engine's own limits, if it has one.
    elimination: ExactSolver | None = None
    must_settle: bool = False  # whether to warn of an iteration that does not
    check: Callable[[FactorModel], None] | None = None  # It raises for a model that it cannot take.

    @cached_property
    def abilities(self) -> Ability:
        return reduce(or_, (method.abilities for method in self.methods))

    def can(self, ability: Ability) -> bool:
        return ability in self.abilities

    @property
    def shortcut(self) -> ExactSolver:
        """Elimination within the engine's limits, or within cheap ones if it has none.

        Nothing is eliminated in the place of a method that reads the whole model.
        """
        if self.can(Ability.WHOLE_MODEL):
            return limited(work=0)
        return self.elimination or limited(COSTS.cheap_work)

    def exact_first(self) -> "Strategy":
        """The same methods, behind elimination where that is cheap."""
        if self.elimination or self.can(Ability.WHOLE_MODEL):
            return self
        return replace(self, methods=(self.shortcut, *self.methods), elimination=self.shortcut)

    def lineup(
        self, ability: Ability, is_rough: bool = False, is_hurried: bool = False
    ) -> list[Method]:
        """The methods to try in turn.

        `is_rough` says that the first good enough answer will do, and `is_hurried` that there is
        too little time to solve each row apart.
        """
        able = [method for method in self.methods if ability in method.abilities]
        exact = [method for method in able if Ability.EXACT in method.abilities]
        others = [method for method in able if Ability.EXACT not in method.abilities]
        samples = any(Ability.DRAWS in method.abilities for method in others)
        if (is_rough or is_hurried) and others:
            # These load numba, which a small exact answer does without.
            from pgmgnn.methods.propagation.rows_method import HurriedPropagation
            from pgmgnn.methods.sampling.importance_method import GuidedSampler

            cheap = replace(self.shortcut, work_limit=COSTS.work_before_sampling)
            lineup: list[Method] = [] if self.can(Ability.WHOLE_MODEL) else [cheap]
            if is_hurried and lineup:
                lineup.append(HurriedPropagation())
            if samples:
                lineup.append(GuidedSampler())
            return [*lineup, *others, *exact]
        if samples and not exact:
            # A sampler would only estimate, and more slowly, what is this small.
            return [limited(per_variable=COSTS.small_work_per_variable), *others]
        return able

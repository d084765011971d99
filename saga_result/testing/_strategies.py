"""Hypothesis strategies. Hypothesis is slow to import, so it is imported when one is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from saga_result._model import checks
from saga_result.testing._trying.plans import Fault, FaultPlan, checked_kinds

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_MOST_PLACES = 255
_MOST_TURNS = 32


def fault_plans(*, faults: Iterable[Fault] = Fault, max_faults: int = 4) -> SearchStrategy[FaultPlan]:
    """Make a Hypothesis strategy for trials with several faults.

    Args:
        faults: The kinds to draw from. With `Fault.ORDER`, a plan also has an order of branches.
        max_faults: The most faults in one trial.

    Returns:
        A strategy of plans for `check_saga(setup, plan=...)`. A plan shrinks towards fewer faults, at earlier steps, in
            the first order.

    Examples:
        >>> from hypothesis import given, settings
        >>> from saga_result import plain_step
        >>> from saga_result.testing import Scenario, check_saga
        >>> def setup():
        ...     seats = set()
        ...     return Scenario(plain_step(seats.add)("4A"), snapshot=lambda: seats)
        >>> @settings(max_examples=10, deadline=None, database=None)
        ... @given(fault_plans())
        ... def test_any_faults(plan):
        ...     check_saga(setup, plan=plan)
        >>> test_any_faults()
    """
    from hypothesis import strategies as st

    wanted = checked_kinds(faults)
    checks.count("max_faults", max_faults)
    kinds = [kind for kind in Fault if kind in wanted and kind is not Fault.ORDER]
    picks = st.integers(0, _MOST_PLACES)
    strikes = st.lists(st.tuples(st.sampled_from(kinds), picks), max_size=max_faults) if kinds else st.just([])
    order = st.lists(picks, max_size=_MOST_TURNS if Fault.ORDER in wanted else 0)
    return st.builds(FaultPlan, faults=strikes.map(tuple), order=order.map(tuple))

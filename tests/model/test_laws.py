"""The monad laws, on effects and pending undos as well as on results."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from saga_result import fail, succeed
from tests.model import programs as p
from tests.model.actual import Actual
from tests.model.test_programs import both_runners, thorough

fewer = settings(thorough, max_examples=thorough.max_examples // 4)
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


@st.composite
def three_sagas(draw):
    writer = p.writer(draw, concurrent=False)
    return [writer.saga(2) for _ in range(3)]


class Law(Actual):
    """Runs `side(f, g, h)`, where each argument makes a generated saga from a value."""

    def __init__(self, side, nodes, is_async, then_fail):
        self.side, self.nodes, self.then_fail = side, nodes, then_fail
        super().__init__(p.Program(None), is_async=is_async)
        self.run()

    def build(self, node, given):
        if node is not None:
            return super().build(node, given)
        built = self.side(*(lambda value, node=node: self.build(node, value) for node in self.nodes))
        return built.bind(fail) if self.then_fail else built

    def history(self):
        return self.outcome, self.effects, self.journal.in_doubt, repr(self.journal.pending)


LAWS = {
    "left identity": (lambda f, g, h: succeed(1).bind(f), lambda f, g, h: f(1)),
    "right identity": (lambda f, g, h: f(1).bind(succeed), lambda f, g, h: f(1)),
    "associativity": (lambda f, g, h: f(1).bind(g).bind(h), lambda f, g, h: f(1).bind(lambda x: g(x).bind(h))),
    "map is bind": (lambda f, g, h: f(1).map(repr), lambda f, g, h: f(1).bind(lambda x: succeed(repr(x)))),
    "failure skips bind": (lambda f, g, h: fail(1).bind(f), lambda f, g, h: fail(1)),
    "lash takes a failure": (lambda f, g, h: fail(1).lash(f), lambda f, g, h: f(1)),
}


@both_runners
@fewer
@given(nodes=three_sagas(), then_fail=st.booleans())
def test_both_sides_of_each_law_have_one_history(nodes, is_async, then_fail):
    for name, sides in LAWS.items():
        left, right = (Law(side, nodes, is_async, then_fail).history() for side in sides)
        assert left == right, name

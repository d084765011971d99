"""Whole sagas as plain data, and the Hypothesis strategy that generates them."""

from dataclasses import dataclass
from itertools import count

from hypothesis import strategies as st


class Boom(Exception):
    pass


class Flaky(Boom):
    """The only exception that generated steps retry."""


class Bug(Boom):
    pass


@dataclass(frozen=True)
class Step:
    name: str
    script: tuple  # What each attempt does: "ok", "refuse" or an exception class. Its length is the retry budget.
    is_async: bool
    delay: int


@dataclass(frozen=True)
class Pure:
    """`succeed`, `fail`, or in an undo `rollback_cause`."""

    name: str
    does: str


@dataclass(frozen=True)
class Apply:
    """`map`, `bind_result` or `alt`, with a function that behaves as `does` says."""

    name: str
    method: str
    source: object
    does: object


@dataclass(frozen=True)
class Bind:
    source: object
    then: object


@dataclass(frozen=True)
class Lash:
    source: object
    then: object


@dataclass(frozen=True)
class Catch:
    source: object
    kind: type


@dataclass(frozen=True)
class Compensated:
    action: object
    undo: object


@dataclass(frozen=True)
class Precompensated:
    action: object
    undo: object


@dataclass(frozen=True)
class Commit:
    action: object


@dataclass(frozen=True)
class Group:
    """`parallel` when `needs` is None; else a `Graph` whose node `i` needs the earlier nodes `needs[i]`."""

    name: str
    branches: tuple
    needs: tuple | None
    limit: int | None


@dataclass(frozen=True)
class Body:
    """A generator. Each statement is a saga to `yield from`, a `Try`, a `Raise` or a `Return`."""

    statements: tuple


@dataclass(frozen=True)
class Try:
    block: tuple
    kind: type | tuple
    handler: tuple
    reraises: bool
    cleanup: tuple


@dataclass(frozen=True)
class Raise:
    name: str
    kind: type


@dataclass(frozen=True)
class Return:
    pass


@dataclass(frozen=True)
class Program:
    root: object
    cancel_at: str | None
    compensate_on: tuple
    compensate_on_cancel: bool
    parallel_undo: bool


ENDINGS = st.sampled_from(["ok"] * 9 + ["refuse", "refuse", Flaky, Bug])
KINDS = st.sampled_from([Flaky, Bug, Boom])
SHAPES = ["step", "undoable", "undoable", "compensated", "precompensated", "body", "body", "group", "group", "bind"]
SHAPES += ["lash", "catch", "commit", "apply", "pure"]


class Writer:
    """Draws one program, giving each part of it a name of its own."""

    def __init__(self, draw, concurrent):
        self.draw = draw
        self.concurrent = concurrent
        self.numbers = count()

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def step(self, undoing):
        script = self.pick((), (), (), (), (Flaky,), (Flaky, Flaky)) + (self.draw(ENDINGS),) * self.pick(1, 1, 2)
        delay = self.pick(0, 0, 1, 3) if self.concurrent else 0
        return Step(self.name("undo" if undoing else "step"), script, self.pick(False, True), delay)

    def saga(self, depth, undoing=False):
        def inner():
            return self.saga(depth - 1, undoing)

        def undo():
            return self.saga(self.pick(0, 0, depth - 1), undoing=True)

        match self.pick(*SHAPES) if depth > 0 else self.pick("step", "step" if undoing else "undoable"):
            case "step":
                return self.step(undoing)
            case "undoable":
                return self.pick(Compensated, Compensated, Precompensated)(self.step(undoing), self.step(True))
            case "compensated":
                return Compensated(inner(), undo())
            case "precompensated":
                return Precompensated(inner(), undo())
            case "body":
                return Body(self.block(depth - 1, undoing, least=1))
            case "group":
                return self.group(tuple(inner() for _ in range(self.pick(2, 3, 1, 4))))
            case "bind":
                return Bind(inner(), inner())
            case "lash":
                return Lash(inner(), inner())
            case "catch":
                return Catch(inner(), self.draw(KINDS))
            case "commit":
                return Commit(inner())
            case "apply":
                return Apply(self.name("apply"), self.pick("map", "bind_result", "alt"), inner(), self.draw(ENDINGS))
            case _:
                return Pure(self.name("pure"), self.pick("ok", "refuse", "cause" if undoing else "ok"))

    def group(self, branches):
        needs = None
        if self.pick(False, True):
            needs = tuple(tuple(j for j in range(i) if self.pick(False, True)) for i in range(len(branches)))
        return Group(self.name("group"), branches, needs, self.pick(None, 1, 2) if self.concurrent else 1)

    def block(self, depth, undoing, least=0, most=3, returns=True):
        return tuple(self.statement(depth, undoing, returns) for _ in range(self.draw(st.integers(least, most))))

    def handler(self, depth, undoing, returns):
        """A `return` here stands alone: with one to come, no exception would be in flight for the steps before it."""
        if returns and self.pick(*[False] * 7, True):
            return (Return(),)
        return self.block(depth, undoing, most=2, returns=False)

    def statement(self, depth, undoing, returns):
        match self.pick(*["saga"] * 12, *["try"] * 7 * (depth > 0), "raise", *["return"] * returns):
            case "saga":
                return self.saga(depth, undoing)
            case "try":
                return Try(
                    self.block(depth - 1, undoing, least=1, returns=returns),
                    self.pick((), Flaky, Bug, Boom, Exception, BaseException),
                    self.handler(depth - 1, undoing, returns),
                    self.pick(False, True),
                    self.handler(depth - 1, undoing, returns),
                )
            case "raise":
                return Raise(self.name("raise"), self.pick(Flaky, Bug))
            case _:
                return Return()


@st.composite
def programs(draw, *, concurrent=False, depth=3):
    """Unless `concurrent`, groups have `limit=1`, so that the program has one possible history."""
    writer = Writer(draw, concurrent)
    root = Body(writer.block(depth, False, least=1))
    if writer.pick(False, True):
        root = Bind(root, Pure("end", "refuse"))
    return Program(
        root,
        cancel_at=None,
        compensate_on=writer.pick((), (Flaky,), (Flaky, Bug), (Exception,)),
        compensate_on_cancel=writer.pick(False, True),
        parallel_undo=concurrent and writer.pick(False, False, True),
    )

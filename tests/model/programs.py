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
    heals: bool  # Whether it succeeds when its undo is run again.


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
class Miscompensated:
    """`with_compensation` of a step, whose undo function goes wrong once: it raises, or else returns no saga."""

    name: str
    action: Step
    undo: Step
    raises: bool


@dataclass(frozen=True)
class Precompensated:
    action: object
    undo: object
    fenced: bool


@dataclass(frozen=True)
class Commit:
    action: object


@dataclass(frozen=True)
class Pivot:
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
class Options:
    compensate_on: tuple = ()
    compensate_on_cancel: bool = False
    on_undo_failure: str | None = None  # None leaves the option out.
    parallel_undo: bool | str = False


@dataclass(frozen=True)
class Cancel:
    """A cancellation during the first attempt at a step. It is sent from outside, or else the step raises it."""

    at: str
    sent: bool


@dataclass(frozen=True)
class Program:
    root: object
    options: Options = Options()
    cancel: Cancel | None = None
    later: tuple = ()  # The options of each later `unwind` of what is pending.
    deadline_at: str | None = None  # The step during whose first attempt the run's deadline passes.


ENDINGS = ["ok"] * 14 + ["refuse"] * 3 + [Flaky, Bug, Boom]
SHAPES = ["step", "undoable", "undoable", "compensated", "precompensated", "body", "body", "group", "group", "bind"]
SHAPES += ["lash", "catch", "commit", "apply", "pure", "compensated", "pivot"]


class Writer:
    """Writes one program, giving each part of it a name of its own. `pick` chooses one of its arguments."""

    def __init__(self, pick, concurrent):
        self.pick = pick
        self.concurrent = concurrent
        self.numbers = count()
        self.endings = pick(ENDINGS, ENDINGS + ["ok"] * 40)  # With few failures, a program gets deep before it ends.

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def step(self, undoing, *endings):
        ending = self.pick(*(endings or (ENDINGS if undoing else self.endings)))
        script = self.pick((), (), (), (), (Flaky,), (Flaky, Flaky)) + (ending,) * self.pick(1, 1, 2)
        delay = self.pick(0, 0, 1, 3) if self.concurrent else 0
        heals = undoing and self.pick(False, True)
        return Step(self.name("undo" if undoing else "step"), script, self.pick(False, True), delay, heals)

    def undoable(self, undoing):
        action, undo = self.step(undoing), self.step(True)
        match self.pick(*["after"] * 12, *["before"] * 6, *["amiss"] * (not undoing)):
            case "after":
                return Compensated(action, undo)
            case "before":
                return Precompensated(action, undo, self.pick(False, True))
        return Miscompensated(self.name("function"), action, undo, self.pick(False, True))

    def saga(self, depth, undoing=False):
        def inner():
            return self.saga(depth - 1, undoing)

        def action():
            return inner() if self.pick(False, True) else Body(self.block(depth - 1, undoing, least=1))

        def undo():
            return self.saga(self.pick(0, 0, depth - 1), undoing=True)

        match self.pick(*SHAPES) if depth > 0 else self.pick("step", "step" if undoing else "undoable"):
            case "step":
                return self.step(undoing)
            case "undoable":
                return self.undoable(undoing)
            case "compensated":
                return Compensated(action(), undo())
            case "precompensated":
                return Precompensated(inner(), undo(), self.pick(False, True))
            case "body":
                return Body(self.block(depth - 1, undoing, least=1))
            case "group":
                return self.group(tuple(inner() for _ in range(self.pick(2, 3, 1, 4))))
            case "bind":
                return Bind(inner(), inner())
            case "lash":
                return Lash(self.pick(lambda source: source, self.then_refuse)(inner()), inner())
            case "catch":
                return Catch(inner(), self.pick(Flaky, Bug, Boom))
            case "commit":
                return Commit(action())
            case "pivot":
                return (Commit if self.concurrent else Pivot)(action())
            case "apply":
                return Apply(self.name("apply"), self.pick("map", "bind_result", "alt"), inner(), self.pick(*ENDINGS))
            case _:
                return Pure(self.name("pure"), self.pick("ok", "refuse", "cause" if undoing else "ok"))

    def then_refuse(self, source):
        return Bind(source, Pure(self.name("pure"), "refuse"))

    def group(self, branches):
        needs = None
        if self.pick(False, True):
            needs = tuple(tuple(j for j in range(i) if self.pick(False, True)) for i in range(len(branches)))
        return Group(self.name("group"), branches, needs, self.pick(None, 1, 2) if self.concurrent else 1)

    def block(self, depth, undoing, least=0, most=3):
        return tuple(self.statement(depth, undoing) for _ in range(self.pick(*range(least, most + 1))))

    def statement(self, depth, undoing):
        match self.pick(*["saga"] * 14, *["try"] * 7 * (depth > 0), "raise", "return"):
            case "saga":
                return self.saga(depth, undoing)
            case "try":
                return Try(
                    self.block(depth - 1, undoing, least=1) + self.trouble(undoing),
                    self.pick((), Flaky, Bug, Boom, Exception, Exception, BaseException),
                    self.handler(depth - 1, undoing),
                    self.pick(False, True),
                    self.handler(depth - 1, undoing),
                )
            case "raise":
                return Raise(self.name("raise"), self.pick(Flaky, Bug))
            case _:
                return Return()

    def trouble(self, undoing):
        """Often nothing; else a statement that raises, so that handlers are reached."""

        def raising():
            if self.pick(False, False, True):
                return Apply(self.name("apply"), "map", Pure(self.name("pure"), "ok"), self.pick(Flaky, Bug))
            return self.step(undoing, Flaky, Bug, Boom)

        match self.pick("none", "none", "one", "one", "several"):
            case "one":
                return (raising(),)
            case "several":
                return (self.group((raising(), raising())),)
        return ()

    def handler(self, depth, undoing):
        """Often with a refusal among its statements, since what that means depends on what is being handled."""
        block = self.block(depth, undoing, most=2)
        if self.pick(False, False, True):
            at = self.pick(*range(len(block) + 1))
            return (*block[:at], self.refusal(undoing), *block[at:])
        return block

    def refusal(self, undoing):
        match self.pick("step", "step", "fail", "alt", "catch", "body", "group"):
            case "step":
                return self.step(undoing, "refuse")
            case "fail":
                return Pure(self.name("pure"), "refuse")
            case "alt":
                return Apply(self.name("apply"), "alt", self.step(undoing, "refuse"), "ok")
            case "catch":
                return Catch(self.step(undoing, Bug), Bug)
            case "body":
                return Body((self.step(undoing, "refuse"),))
        return self.group((self.pick(self.step(undoing, "refuse"), Pure("either", "refuse")), self.step(undoing)))

    def unwinding(self):
        """The options that say how to unwind."""
        parallel_undo = self.pick(False, "branches", "branches", True) if self.concurrent else False
        on_undo_failure = self.pick(None, None, "continue", None if parallel_undo is True else "hold")
        return {"parallel_undo": parallel_undo, "on_undo_failure": on_undo_failure}

    def program(self, depth=3):
        root = Body(self.block(depth, False, least=1))
        if self.pick(False, True):
            root = self.then_refuse(root)
        compensate_on = self.pick((), (Flaky,), (Flaky, Bug), (Exception,))
        options = Options(compensate_on, self.pick(True, False, True), **self.unwinding())
        return Program(root, options, later=(Options(**self.unwinding()), Options(**self.unwinding())))


def writer(draw, concurrent):
    """Unless `concurrent`, groups have `limit=1` and undos run in turn, so that a program has one possible history."""
    return Writer(lambda *choices: choices[draw(st.integers(0, len(choices) - 1))], concurrent)


@st.composite
def programs(draw, *, concurrent=False):
    return writer(draw, concurrent).program()

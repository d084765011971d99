"""What a program must do: a recursive reading of the guarantees that shares no code with the library.

Timing decides only which branches start before a failure stops the rest. The model is told which did, and checks that
this was allowed; told nothing, it starts them in turn. Effects are a partial order: each one lists the effects that
must have ended before it starts.

A lane is the run, a branch or an undo. A step has landed if it succeeded or is in doubt. An action is the saga inside
`with_compensation` or `with_precompensation`, and a landed step is bare in the nearest action around it.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

from tests.model import programs as p

REFUSED, EXPIRED, RAISED, CANCELLED, ROLLBACK = range(5)
OUTCOMES = "refused", "expired", "raised", "cancelled", "rollback"


@dataclass(eq=False)
class Error:
    """An exception object, as a body sees it."""

    kind: type
    step: str | None = None  # The step that raised it.
    context: "Error | None" = None  # Python's `__context__`.
    stands_for: "Stop | None" = None  # The failure that it was last raised in a body for.


class Stop(Exception):
    """A failure. `errors` holds each exception behind it, outranked or not."""

    def __init__(self, rank, what, errors=(), refused_by=None):
        self.rank, self.what, self.errors = rank, what, tuple(errors)
        self.refused_by = refused_by  # The step that refused. A refusal with none is the author's word.

    def only(self, kinds):
        return all(issubclass(error.kind, kinds) for error in self.errors)


def raised(kind, name, step=None):
    return Stop(RAISED, name, [Error(kind, step)])


def winner(*stops):
    first = max(stops, key=lambda stop: stop.rank)
    return Stop(first.rank, first.what, [error for stop in stops for error in stop.errors], first.refused_by)


@dataclass(eq=False)
class Undo:
    saga: object  # None if the undo is missing.
    given: object = None
    settles: list = field(default_factory=list)
    fails_with: str | None = None  # What went wrong with its undo function in this run.


@dataclass
class Fork:
    """Where a stack forked: a stack for each branch, and the branches that each one needed."""

    stacks: list
    needs: tuple


def undos(stack):
    """In the order of a sequential unwind."""
    for item in reversed(stack):
        if isinstance(item, Fork):
            for branch in reversed(item.stacks):
                yield from undos(branch)
        else:
            yield item


def still_to_run(stack):
    """What a run hands on as pending. A missing undo is not in it, and an undo function may be called again."""
    return [
        Fork([still_to_run(branch) for branch in item.stacks], item.needs)
        if isinstance(item, Fork)
        else replace(item, fails_with=None)
        for item in stack
        if isinstance(item, Fork) or item.saga is not None
    ]


@dataclass
class Action:
    needs_value: bool  # Whether it is that of a `with_compensation`, whose undo is built from its value.
    bare: list = field(default_factory=list)


@dataclass
class Lane:
    after: frozenset = frozenset()
    cause: object = None
    undoing: bool = False
    branch: bool = False
    bodies: tuple = ()  # Those around this point.
    shielded: bool = False  # It is an undo, or it has raised the cancellation and is cleaning up.
    actions: tuple = ()  # Those around this point, innermost last.
    committing: bool = False
    late: bool = False  # Its latest step succeeded after the cancellation arrived, and no undo was pushed since.
    stack: list = field(default_factory=list)
    landed: list = field(default_factory=list)  # Steps, in the order of their branches.
    landings: list = field(default_factory=list)  # These two hold attempts, and are shared with the lane's branches.
    refusals: list = field(default_factory=list)

    def is_owed(self):
        return any(action.needs_value and action.bare for action in self.actions)

    def add_bare(self, step):
        if self.actions:
            self.actions[-1].bare.append(step)

    def push(self, undo):
        self.stack.append(undo)
        self.late = False


class Model:
    """`run` and each `run_pending` set `outcome`, `effects`, `in_doubt` and `pending`."""

    def __init__(self, program, *, is_async):
        self.program, self.is_async = program, is_async
        self.turns = Counter()  # How often each step has been started.
        self.renewals = Counter()  # How often it has been given a new key.
        self.racing = set()  # The steps for which timing decided that.
        self.doubted_keys = set()  # A step may have landed under these, so it keeps them.
        self.keys = {}  # For each attempt. Two are equal just when the real keys must be.

    def begin(self, options, started):
        self.options, self.started = options, started
        self.effects, self.in_doubt = {}, set()
        self.cancellation = None  # Its exception, once it has arrived.
        self.expired = self.pivoted = False
        return Lane()

    def end(self, lane, stop, value=None):
        self.outcome = (OUTCOMES[stop.rank], stop.what) if stop else ("ok", value)
        self.stack = still_to_run(lane.stack) if stop else []
        self.pending = list(undos(self.stack))

    def run(self, started=None):
        lane, options = self.begin(self.program.options, started), self.program.options
        try:
            value = self.eval(self.program.root, None, lane)
            self.check(lane)
        except Stop as failure:
            stop = self.overtaken(failure, lane)
        else:
            return self.end(lane, None, value)
        self.cause = stop.what[0] if stop.rank == ROLLBACK else stop.what
        allowed = stop.rank in (REFUSED, EXPIRED, RAISED) or (stop.rank == CANCELLED and options.compensate_on_cancel)
        if allowed and stop.only(options.compensate_on):
            stop = self.overtaken(self.unwind(lane, 0, self.cause) or stop, lane)
        return self.end(lane, stop)

    def run_pending(self, options, started=None):
        lane = self.begin(options, started)
        lane.stack = self.stack
        self.end(lane, self.unwind(lane, 0, self.cause))

    # Cancellation

    def cancel(self, lane):
        self.cancellation = self.cancellation or Error(BaseException)
        lane.shielded = True
        return Stop(CANCELLED, "cancel")

    def waiting(self, lane):
        """Whether a cancellation has arrived that the lane is still to raise."""
        return self.cancellation is not None and not lane.shielded

    def due(self, lane):
        """A lane goes on as if it were not cancelled while a landed step depends on it for its undo."""
        return self.waiting(lane) and not lane.is_owed()

    def past_deadline(self, lane):
        """It binds no undo and no clean-up, and nothing after a pivot."""
        return self.expired and not (self.pivoted or lane.shielded or any(body.kept for body in lane.bodies))

    def check(self, lane):
        if self.due(lane):
            raise self.cancel(lane)

    def due_in_a_body(self, lane):
        """The step that has just landed may be the last of a `commit`, which only the body's end can show."""
        return self.due(lane) and not (lane.committing and lane.late)

    def overtaken(self, stop, lane):
        return winner(self.cancel(lane), stop) if self.waiting(lane) else stop

    def waits_for(self, step, lane):
        """Whether a step goes on to its end when a cancellation is sent."""
        on_a_thread = self.is_async and not step.is_async
        has_undo = bool(lane.actions) and lane.actions[-1].needs_value
        return lane.shielded or on_a_thread or (has_undo and self.options.compensate_on_cancel)

    # Sagas

    def eval(self, node, given, lane):
        match node:
            case p.Step() | p.Group():
                self.check(lane)
                if self.past_deadline(lane) and not lane.is_owed():
                    raise Stop(EXPIRED, "deadline", refused_by="deadline")
                try:
                    return (self.step if isinstance(node, p.Step) else self.group)(node, given, lane)
                except Stop as stop:
                    raise self.overtaken(stop, lane) from None
            case p.Pure():
                return self.pure(node, lane)
            case p.Apply():
                return (self.alt if node.method == "alt" else self.apply)(node, given, lane)
            case p.Bind(source, then):
                return self.eval(then, self.eval(source, given, lane), lane)
            case p.Lash():
                return self.lash(node, given, lane)
            case p.Catch():
                return self.catch(node, given, lane)
            case p.Compensated():
                return self.compensated(node, given, lane)
            case p.Miscompensated():
                return self.miscompensated(node, given, lane)
            case p.Precompensated():
                return self.precompensated(node, given, lane)
            case p.Commit():
                return self.commit(node, given, lane, self.eval)
            case p.Pivot():
                return self.pivot(node, given, lane)
        return BodyRun(self, given, lane).run(node.statements)

    def step(self, node, given, lane):
        name = node.name
        self.turns[name] += 1
        turn = self.turns[name]
        for attempt, does in enumerate(("ok",) if node.heals and turn > 1 else node.script, 1):
            effect, cancel = (name, turn, attempt), self.program.cancel
            self.effects[effect] = (given, lane.after)
            self.keys[effect] = (name, self.renewals[name])
            lane.after |= {effect}
            self.expired |= name == self.program.deadline_at
            if cancel and effect == (cancel.at, 1, 1):
                if not (cancel.sent and self.waits_for(node, lane)):
                    self.land(effect, lane, in_doubt=True)
                    raise self.cancel(lane)
                self.cancellation = Error(BaseException)
            if does == "refuse":
                if attempt == 1:
                    lane.refusals.append(effect)
                else:
                    lane.landings.append(effect)
                raise Stop(REFUSED, name, refused_by=name)
            self.land(effect, lane, in_doubt=does != "ok")
            if does == "ok":
                return name
            if does is not p.Flaky or attempt == len(node.script) or self.past_deadline(lane):
                raise raised(does, f"{name}#{attempt}", name)
            if self.waiting(lane):
                raise self.cancel(lane)
        raise AssertionError("a script has at least one attempt")

    def land(self, effect, lane, *, in_doubt):
        step = effect[0]
        (self.in_doubt.add if in_doubt else self.in_doubt.discard)(step)
        if in_doubt:
            self.doubted_keys.add(self.keys[effect])
        lane.landings.append(effect)
        lane.landed.append(step)
        lane.add_bare(step)
        lane.late = self.cancellation is not None and not in_doubt

    def pure(self, node, lane):
        if node.does == "refuse":
            raise Stop(REFUSED, node.name)
        if node.does == "cause":
            self.turns[node.name] += 1
            self.effects[node.name, self.turns[node.name], 1] = (lane.cause, lane.after)
        return node.name

    def apply(self, node, given, lane):
        value = self.eval(node.source, given, lane)
        if isinstance(node.does, type):
            raise raised(node.does, node.name)
        if (node.method, node.does) == ("bind_result", "refuse"):
            raise Stop(REFUSED, node.name)
        return (node.name, value)

    def alt(self, node, given, lane):
        try:
            return self.eval(node.source, given, lane)
        except Stop as stop:
            if stop.rank != REFUSED:
                raise
            if isinstance(node.does, type):
                raise raised(node.does, node.name) from None
            raise Stop(REFUSED, (node.name, stop.what), refused_by=stop.refused_by) from None

    def catch(self, node, given, lane):
        try:
            return self.eval(node.source, given, lane)
        except Stop as stop:
            if stop.rank == RAISED and stop.only(node.kind):
                raise Stop(REFUSED, ("caught", stop.what)) from None
            raise

    def lash(self, node, given, lane):
        mark = len(lane.stack)
        try:
            return self.eval(node.source, given, lane)
        except Stop as stop:
            if stop.rank != REFUSED:
                raise
            error = stop.what
        self.check(lane)
        if failure := self.unwind(lane, mark, error):
            raise winner(failure, self.cancel(lane)) if self.due(lane) else failure
        if any(undos(lane.stack[mark:])):  # An undo was interrupted, and a fallback must not build on what it left.
            raise self.cancel(lane)
        self.check(lane)
        return self.eval(node.then, error, lane)

    def within(self, action, node, given, lane):
        around, lane.actions = lane.actions, (*lane.actions, action)
        try:
            return self.eval(node, given, lane)
        finally:
            lane.actions = around

    def value_of(self, node, given, lane):
        """Run the action of a `with_compensation`. Cut short with a bare step, it leaves a missing undo."""
        action = Action(needs_value=True)
        try:
            return self.within(action, node, given, lane)
        except Stop as stop:
            if stop.rank in (EXPIRED, CANCELLED) and action.bare and not lane.undoing:  # An undo stays pending whole.
                lane.push(Undo(None))
                self.in_doubt.add(action.bare[-1])
            raise

    def compensated(self, node, given, lane):
        value = self.value_of(node.action, given, lane)
        lane.push(Undo(node.undo, value))
        return value

    def miscompensated(self, node, given, lane):
        value = self.value_of(node.action, given, lane)
        if node.raises:
            lane.push(Undo(node.undo, value, fails_with=node.name))
            raise raised(p.Bug, node.name)
        lane.push(Undo(None, fails_with="misuse"))
        self.in_doubt.add(node.action.name)
        raise raised(TypeError, "misuse")

    def precompensated(self, node, given, lane):
        undo, first = Undo(node.undo, given), len(lane.landed)
        lane.stack.append(undo)
        try:
            return self.within(Action(needs_value=False), node.action, given, lane)
        except Stop as stop:
            if stop.rank in (REFUSED, EXPIRED, CANCELLED) and len(lane.landed) == first and undo in lane.stack:
                lane.stack.remove(undo)
            raise
        finally:
            undo.settles = lane.landed[first:] if node.fenced else []
            if undo in lane.stack:  # It counts as pushed after the steps that it covers.
                lane.late = False

    def pivot(self, node, given, lane):
        """A commit of the whole run, which a cancellation treats as an action."""
        if lane.branch or lane.undoing:
            raise raised(TypeError, "misuse")
        value = self.commit(node, given, lane, self.value_of)
        lane.stack[:] = [Fork([], ()) for _ in lane.stack]  # The scopes around it have marked their places.
        self.pivoted = True
        return value

    def commit(self, node, given, lane, evaluate):
        mark, first = len(lane.stack), len(lane.landed)
        around, lane.committing = lane.committing, True
        try:
            value = evaluate(node.action, given, lane)
        finally:
            lane.committing = around
        del lane.stack[mark:]
        if len(lane.landed) > first:
            lane.add_bare(lane.landed[-1])
        return value

    def group(self, node, given, lane):
        needs = node.needs or ((),) * len(node.branches)
        fork = Fork([[] for _ in needs], needs)
        values, ends, stops, start = {}, {}, [], lane.after
        for i, branch in enumerate(node.branches):
            if node.limit == 1 or self.started is None:
                if not stops and self.due(lane):
                    stops.append(self.cancel(lane))
                starts = not stops
            else:
                starts = (node.name, i) in self.started and all(j in values for j in needs[i])
            if not starts:
                continue
            after = lane.after if node.limit == 1 else start.union(*(ends[j] for j in needs[i]))
            inner = replace(lane, after=after, stack=fork.stacks[i], landed=[], branch=True)
            try:
                values[i] = self.eval(branch, tuple(values[j] for j in needs[i]) if needs[i] else given, inner)
            except Stop as stop:
                stops.append(stop)
            ends[i] = inner.after
            lane.after |= inner.after
            lane.landed += inner.landed
            lane.late = inner.late
        lane.stack.append(fork)
        if stops:
            raise winner(*stops)
        assert len(values) == len(needs), f"{node.name} skipped a branch although nothing failed"
        return values[len(values) - 1] if node.needs else tuple(values.values())

    def renew_keys(self, lane, stop):
        """An undo did not succeed. Renew the refusal that ended it, and each one that no landing followed."""
        for refusal in lane.refusals:
            step = refusal[0]
            followed = any(refusal in self.effects[landing][1] for landing in lane.landings)
            if self.keys[refusal] in self.doubted_keys or (followed and step != stop.refused_by):
                continue
            self.renewals[step] += 1
            if step != stop.refused_by and not self.effects[refusal][1].issuperset(lane.landings):
                self.racing.add(step)

    def unwind(self, lane, mark, cause):
        """Unwind the lane's stack down to `mark`, leave there what is not undone, and give the failure if any."""
        unwinding = Unwinding(self, cause)
        lane.stack[mark:], lane.after = unwinding.stack(lane.stack[mark:], lane.after)
        return Stop(ROLLBACK, (cause, tuple(unwinding.failures))) if unwinding.failures else None


class Unwinding:
    """One unwind. Each method gives what is left standing, and the effects that have ended by then."""

    def __init__(self, model, cause):
        self.model, self.cause, self.failures = model, cause, []
        self.at_once = model.options.parallel_undo
        self.holds = model.options.on_undo_failure != "continue" and self.at_once is not True

    def held_by(self, left):
        return self.holds and any(undos(left))

    def stack(self, stack, after):
        if not stack:
            return [], after
        *earlier, top = stack
        left, ended = (self.fork if isinstance(top, Fork) else self.undo)(top, after)
        if self.held_by(left):
            return earlier + left, ended
        below, all_ended = self.stack(earlier, after if self.at_once is True else ended)
        return below + left, ended | all_ended

    def fork(self, fork, start):
        left, ends, held, ended = list(fork.stacks), {}, set(), start
        for i in reversed(range(len(left))):
            needed_by = [j for j, needs in enumerate(fork.needs) if i in needs]
            after = {False: ended, True: start, "branches": start.union(*(ends[j] for j in needed_by))}[self.at_once]
            if held.intersection(needed_by):
                held.add(i)
                ends[i] = after
                continue
            left[i], ends[i] = self.stack(left[i], after)
            ended |= ends[i]
            if self.held_by(left[i]):
                held.add(i)
        return [Fork(left, fork.needs)], ended

    def undo(self, undo, after):
        if undo.fails_with:
            self.failures.append(undo.fails_with)
        if undo.fails_with or undo.saga is None:
            return [undo], after
        lane = Lane(after, self.cause, undoing=True, shielded=True)
        try:
            self.model.eval(undo.saga, undo.given, lane)
        except Stop as stop:
            if stop.rank != CANCELLED:
                self.failures.append(stop.what)
            self.model.renew_keys(lane, stop)
            return [undo], lane.after
        self.model.in_doubt.difference_update(undo.settles)
        return [], lane.after


class Returned(Exception):
    pass


class Thrown(Exception):
    """A failure on its way through a body, and the exception object that the body sees."""

    def __init__(self, stop, error):
        self.stop, self.error = stop, error


class BodyRun:
    """Python's own `try` statement, plus the failures that a body cannot swallow."""

    def __init__(self, model, given, lane):
        self.model, self.value, self.lane = model, given, lane
        self.kept = []
        self.handling = None  # What `sys.exception()` would give.

    def run(self, statements):
        if self.model.due_in_a_body(self.lane):
            raise self.model.cancel(self.lane)
        around, self.lane.bodies = self.lane.bodies, (*self.lane.bodies, self)
        try:
            self.block(statements)
        except Returned as returned:
            self.value = returned.args[0]
        except Thrown as thrown:
            self.kept.append(thrown.stop)
        self.lane.bodies = around
        if self.kept:
            raise winner(*self.kept)
        return self.value

    def block(self, statements):
        for statement in statements:
            match statement:
                case p.Return():
                    raise Returned(self.value)
                case p.Raise(name, kind):
                    raise self.throw(raised(kind, name))
                case p.Try():
                    self.attempt(statement)
                case _:
                    self.value = self.yield_from(statement)

    def yield_from(self, node):
        model, lane = self.model, self.lane
        try:
            value = model.eval(node, self.value, lane)
            if model.due_in_a_body(lane):
                raise model.cancel(lane)
        except Stop as failure:
            stop = winner(model.cancel(lane), failure) if model.due_in_a_body(lane) else failure
            if stop.rank != RAISED:
                self.kept.append(stop)
            if stop.refused_by and (doubt := self.doubt_being_handled()):
                self.kept.append(doubt)
            raise self.throw(stop) from None
        return value

    def doubt_being_handled(self):
        """The nearest failure that left a step in doubt, among the exception being handled and its contexts."""
        error = self.handling
        while error:
            stop = error.stands_for
            if stop.rank == RAISED and any(each.step in self.model.in_doubt for each in stop.errors):
                return stop
            error = error.context
        return None

    def throw(self, stop):
        if stop.rank == RAISED:
            error = next((each for each in stop.errors if stop.only(each.kind)), Error(ExceptionGroup))
        elif stop.rank == CANCELLED:
            error = self.model.cancellation
        else:
            error = Error(Exception if stop.rank == ROLLBACK else BaseException)
        error.stands_for, error.context = stop, self.handling or error.context
        return Thrown(stop, error)

    def attempt(self, node):
        flying = self.ending(node.block, None)
        if isinstance(flying, Thrown) and issubclass(flying.error.kind, node.kind):
            flying = self.ending(node.handler, flying) or (flying if node.reraises else None)
        if flying := self.ending(node.cleanup, flying) or flying:
            raise flying

    def ending(self, statements, flying):
        """Run a block while `flying` is being handled, and give what cut it short, if anything did."""
        around = self.handling
        self.handling = flying.error if isinstance(flying, Thrown) else around
        try:
            self.block(statements)
        except (Returned, Thrown) as ending:
            return ending
        finally:
            self.handling = around
        return None

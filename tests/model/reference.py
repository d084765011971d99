"""What a program must do: a recursive reading of the guarantees that shares no code with the library.

Timing decides only which branches start before a failure stops the rest. The model is told which did, and checks that
this was allowed; told nothing, it starts them in turn. Effects are a partial order: each one lists the effects that
must have ended before it starts.
"""

from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.model import programs as p

REFUSED, RAISED, CANCELLED, ROLLBACK = range(4)


class Stop(Exception):
    """A failure. `raised` holds the class of each exception behind it, outranked or not."""

    def __init__(self, rank, what, raised=(), cancelled=False):
        self.rank, self.what, self.raised = rank, what, tuple(raised)
        self.cancelled = cancelled or rank == CANCELLED

    def only(self, kinds):
        return all(issubclass(kind, kinds) for kind in self.raised)


class Returned(Exception):
    pass


def raised(kind, name):
    return Stop(RAISED, name, [kind])


def winner(*stops):
    first = max(stops, key=lambda stop: stop.rank)
    kinds = [kind for stop in stops for kind in stop.raised]
    return Stop(first.rank, first.what, kinds, any(stop.cancelled for stop in stops))


@dataclass(eq=False)
class Undo:
    saga: object
    given: object
    settles: list = field(default_factory=list)


@dataclass
class Strand:
    """One line of control: the run, a branch or an undo."""

    after: frozenset = frozenset()
    cause: object = None
    shielded: bool = False
    scoped: bool = False  # Inside an action whose undo depends on its value, so a cancellation lets that value pass.
    finishing: bool = False  # In a `finally` within such an action.
    stack: list = field(default_factory=list)
    touched: list = field(default_factory=list)  # The steps that are done or in doubt.


class Model:
    def __init__(self, program, *, is_async, started):
        self.program, self.is_async, self.started = program, is_async, started
        self.effects = {}
        self.in_doubt = set()
        self.owed = False  # A cancellation has arrived, and has not been raised yet.
        root = Strand()
        self.outcome = self.run(root)
        self.pending = root.stack[::-1]

    def run(self, s):
        program = self.program
        try:
            value = self.eval(program.root, None, s)
        except Stop as failure:
            stop = failure
        else:
            s.stack.clear()
            return ("ok", value)
        allowed = stop.only(program.compensate_on) and (program.compensate_on_cancel or not stop.cancelled)
        if stop.rank != ROLLBACK and allowed:
            try:
                self.unwind(s, 0, stop.what)
            except Stop as failure:
                stop = failure
        if self.owed:
            stop = winner(stop, self.cancellation())
        return (("refused", "raised", "cancelled", "rollback")[stop.rank], stop.what)

    def cancellation(self):
        self.owed = False
        return Stop(CANCELLED, "cancel")

    @contextmanager
    def waited_for(self, s, *, at_once):
        """Raises a cancellation that had to wait for the block. `at_once` is for a block that fails."""
        try:
            yield
        except Stop as stop:
            if self.owed and not s.shielded and (at_once or not s.scoped):
                raise winner(stop, self.cancellation()) from None
            raise
        if not s.scoped:
            self.check(s)

    def eval(self, node, given, s):
        scoped, shielded = s.scoped, s.shielded
        if isinstance(node, p.Step | p.Group):
            s.shielded |= self.owed and s.finishing
            try:
                self.check(s)
                with self.waited_for(s, at_once=True):
                    return (self.step if isinstance(node, p.Step) else self.group)(node, given, s)
            finally:
                s.shielded = shielded
        with self.waited_for(s, at_once=False):
            s.scoped |= isinstance(node, p.Compensated | p.Precompensated | p.Commit)
            try:
                return self.combine(node, given, s)
            finally:
                s.scoped = scoped

    def check(self, s):
        if self.owed and not s.shielded:
            raise self.cancellation()

    def unwind(self, s, mark, cause):
        undos, s.stack[mark:] = s.stack[mark:], []
        failures, start = [], s.after
        for undo in reversed(undos):
            inner = Strand(start if self.program.parallel_undo else s.after, cause, shielded=True)
            try:
                self.eval(undo.saga, undo.given, inner)
                self.in_doubt.difference_update(undo.settles)
            except Stop as stop:
                s.stack.insert(mark, undo)
                if stop.rank == CANCELLED:
                    self.owed = True
                else:
                    failures.append(stop.what)
            s.after |= inner.after
        if failures:
            raise Stop(ROLLBACK, (cause, tuple(failures)))

    def step(self, node, given, s):
        for attempt, does in enumerate(node.script, 1):
            self.effects[node.name, attempt] = (given, s.after)
            s.after |= {(node.name, attempt)}
            if attempt == 1 and node.name == self.program.cancel_at:
                if not self.is_async or (node.is_async and not s.shielded):
                    self.doubt(node, s)
                    raise self.cancellation()
                self.owed = True
            if does == "ok":
                self.in_doubt.discard(node.name)
                s.touched.append(node.name)
                return node.name
            if does == "refuse":
                raise Stop(REFUSED, node.name)
            self.doubt(node, s)
            if does is not p.Flaky or attempt == len(node.script):
                raise raised(does, f"{node.name}#{attempt}")
            self.check(s)
        raise AssertionError("a script has at least one attempt")

    def doubt(self, node, s):
        self.in_doubt.add(node.name)
        s.touched.append(node.name)

    def combine(self, node, given, s):
        mark = len(s.stack)
        match node:
            case p.Pure(name, "refuse"):
                raise Stop(REFUSED, name)
            case p.Pure(name, does):
                if does == "cause":
                    self.effects[name, 1] = (s.cause, s.after)
                return name
            case p.Apply(name, "alt", source, does):
                try:
                    return self.eval(source, given, s)
                except Stop as stop:
                    if stop.rank != REFUSED:
                        raise
                    raise (raised(does, name) if isinstance(does, type) else Stop(REFUSED, (name, stop.what))) from None
            case p.Apply(name, method, source, does):
                value = self.eval(source, given, s)
                if isinstance(does, type):
                    raise raised(does, name)
                if (method, does) == ("bind_result", "refuse"):
                    raise Stop(REFUSED, name)
                return (name, value)
            case p.Bind(source, then):
                return self.eval(then, self.eval(source, given, s), s)
            case p.Lash(source, then):
                try:
                    return self.eval(source, given, s)
                except Stop as stop:
                    if stop.rank != REFUSED:
                        raise
                    error = stop.what
                self.check(s)
                with self.waited_for(s, at_once=True):
                    self.unwind(s, mark, error)
                self.check(s)
                return self.eval(then, error, s)
            case p.Catch(source, kind):
                try:
                    return self.eval(source, given, s)
                except Stop as stop:
                    if stop.rank == RAISED and stop.only(kind):
                        raise Stop(REFUSED, ("caught", stop.what)) from None
                    raise
            case p.Compensated(action, undo):
                value = self.eval(action, given, s)
                s.stack.append(Undo(undo, value))
                return value
            case p.Precompensated(action, undo):
                entry, first = Undo(undo, given), len(s.touched)
                s.stack.append(entry)
                try:
                    return self.eval(action, given, s)
                except Stop as stop:
                    if stop.rank in (REFUSED, CANCELLED) and len(s.touched) == first:
                        s.stack.remove(entry)
                    raise
                finally:
                    entry.settles = s.touched[first:]
            case p.Commit(action):
                value = self.eval(action, given, s)
                del s.stack[mark:]
                return value
            case p.Body(statements):
                return BodyRun(self, given, s).run(statements)

    def group(self, node, given, s):
        values, ends, stops, skipped, start = {}, {}, [], [], s.after
        for i, branch in enumerate(node.branches):
            needs = node.needs[i] if node.needs else ()
            ready = all(j in values for j in needs)
            in_turn = node.limit == 1 or self.started is None
            if self.owed and not s.shielded:
                stops.append(self.cancellation())
            if stops if in_turn else not (ready and (node.name, i) in self.started):
                skipped.append(i)
                continue
            after = s.after if node.limit == 1 else start.union(*(ends[j] for j in needs))
            inner = Strand(after, s.cause, s.shielded, s.scoped)
            try:
                values[i] = self.eval(branch, tuple(values[j] for j in needs) if needs else given, inner)
            except Stop as stop:
                stops.append(stop)
            ends[i] = inner.after
            s.after |= inner.after
            s.stack += inner.stack
            s.touched += inner.touched
        if stops:
            raise winner(*stops)
        assert not skipped, f"{node.name} skipped {skipped} although nothing failed"
        return values[len(values) - 1] if node.needs else tuple(values.values())


class BodyRun:
    """Python's own `try` statement, plus the failures that a body cannot swallow."""

    def __init__(self, model, given, strand):
        self.model, self.value, self.s = model, given, strand
        self.kept = []
        self.flying = None  # What the block being run will raise again when it ends.

    def run(self, statements):
        shielded = self.s.shielded
        try:
            self.block(statements)
        except Returned as returned:
            self.value = returned.args[0]
        except Stop as stop:
            self.kept.append(stop)
        finally:
            self.s.shielded = shielded
        if self.kept:
            raise winner(*self.kept)
        return self.value

    def block(self, statements):
        for statement in statements:
            match statement:
                case p.Return():
                    raise Returned(self.value)
                case p.Raise(name, kind):
                    raise raised(kind, name)
                case p.Try():
                    self.attempt(statement)
                case _:
                    try:
                        self.value = self.model.eval(statement, self.value, self.s)
                    except Stop as stop:
                        if stop.rank != RAISED:
                            self.kept.append(stop)
                        if stop.rank == REFUSED and self.flying:
                            self.kept.append(self.flying)
                        self.s.shielded |= stop.cancelled
                        raise

    def attempt(self, node):
        flying = None
        try:
            self.block(node.block)
        except Returned as returned:
            flying = returned
        except Stop as stop:
            flying = stop
            if self.takes(node.kind, stop):
                flying = self.clean_up(node.handler, stop if node.reraises else None)
        finishing, self.s.finishing = self.s.finishing, self.s.finishing or self.s.scoped
        flying = self.clean_up(node.cleanup, flying)
        self.s.finishing = finishing
        if flying:
            raise flying

    def clean_up(self, statements, flying):
        outer, self.flying = self.flying, flying if isinstance(flying, Stop) else self.flying
        try:
            self.block(statements)
        except (Returned, Stop) as ending:
            return ending
        finally:
            self.flying = outer
        return flying

    @staticmethod
    def takes(kind, stop):
        if stop.rank == RAISED:
            return stop.only(kind)
        return kind is BaseException or (kind is Exception and stop.rank == ROLLBACK)

"""`Journal`: an observer that remembers one run."""

from saga_result._core.observer import Observer, RunEnd, RunStart
from saga_result._journal.diagram import diagram
from saga_result._model.events import Event, State
from saga_result._model.text import listing, printable, type_name
from saga_result._stack.pending import UndoStack, undo_names

_OPENING = (State.WAITING, State.RUNNING, State.UNDOING)


class Journal(Observer):
    """An observer that keeps the events of one run in memory. `str(journal)` is its timeline.

    `pending` and `in_doubt` can be read at any time. Giving one journal to a second run is a `ValueError`.

    Attributes:
        events: Each `Event` so far, oldest first.

    Examples:
        >>> from saga_result import plain_step, run
        >>> journal = Journal()
        >>> _ = run(plain_step(len, name="count")("abc"), observers=[journal])
        >>> [(event.step, event.state.name) for event in journal.events]
        [('count', 'RUNNING'), ('count', 'DONE')]
    """

    hears_replays = True  # So that it can answer a query.

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._started: RunStart | None = None
        self._ended: RunEnd | None = None

    @property
    def pending(self) -> UndoStack:
        """The undos that have not run. Unwind them only once the run has ended, since it may yet run them itself."""
        return self._standing()[0]

    @property
    def in_doubt(self) -> list[str]:
        """The names of the steps that raised, and may have taken effect."""
        return list(self._standing()[1])

    @property
    def undos(self) -> UndoStack:
        """After a success, the stack that would reverse the saga, less what a `commit` or a `pivot` dropped.

        It is empty until then, and after a failure.
        """
        return UndoStack() if self._ended is None else self._ended.undos

    def _standing(self) -> tuple[UndoStack, tuple[str, ...]]:
        if self._ended is not None:
            return self._ended.pending, self._ended.in_doubt
        return (UndoStack(), ()) if self._started is None else self._started.standing()

    def attach(self, start: RunStart) -> Observer:
        if self._started is not None:
            raise ValueError(
                "a Journal records one run, and a second would overwrite its pending undos: make a new one"
            )
        self._started = start
        return self

    def on_event(self, event: Event) -> None:
        self.events.append(event)

    def on_end(self, end: RunEnd) -> None:
        self._ended = end

    def __str__(self) -> str:
        start, end = self._started, self._ended
        # A start is shown only while it has no ending, so that each step takes one line.
        latest = {event.key: event for event in self.events}
        shown = [
            event
            for event in self.events
            if event.state not in _OPENING or (event.state is not State.WAITING and latest[event.key] is event)
        ]
        began = start.time if start else self.events[0].time if self.events else 0.0
        width = min(40, max((len(printable(event.step)) for event in shown), default=0))
        lines = [] if start is None else [printable(start.name + ("" if start.label is None else f" [{start.label}]"))]
        for event in shown:
            note = "" if event.error is None else type_name(event.error)
            if event.attempt > 1 or event.state is State.RETRYING:
                note = f"{note} (attempt {event.attempt})".lstrip()
            arrow, name = "<-" if event.lane.undo else "->", printable(event.step)
            elapsed = (event.time - began) * 1000
            lines.append(f"{elapsed:9.1f} ms  {arrow} {name:{width}}  {event.state.value:11}  {note}".rstrip())
        if end is not None:
            lines.append(end.outcome + ("" if end.error is None else f": {type_name(end.error)}"))
            lines += [f"in doubt: {listing(end.in_doubt)}"] if end.in_doubt else []
            lines += [f"pending: {listing(undo_names(end.pending))}"] if end.pending else []
        return "\n".join(lines)

    def to_mermaid(self) -> str:
        """Draw the run, with its branches and undos.

        Returns:
            The text of a Mermaid flowchart, coloured by state.
        """
        return diagram(self.events)

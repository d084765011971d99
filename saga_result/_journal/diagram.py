"""A run's events as a Mermaid flowchart."""

from collections.abc import Iterable, Sequence

from saga_result._model.events import Event, LaneInfo, State
from saga_result._model.text import mermaid_label, type_name

_COLOURS = {
    State.WAITING: ("#ffffff", "#9ca3af"),
    State.SKIPPED: ("#f3f4f6", "#9ca3af"),
    State.RUNNING: ("#fef9c3", "#ca8a04"),
    State.RETRYING: ("#fef9c3", "#ca8a04"),
    State.DONE: ("#dcfce7", "#16a34a"),
    State.REJECTED: ("#fee2e2", "#dc2626"),
    State.IN_DOUBT: ("#ffedd5", "#ea580c"),
    State.UNDOING: ("#fef9c3", "#2563eb"),
    State.UNDONE: ("#dbeafe", "#2563eb"),
    State.UNDO_FAILED: ("#fca5a5", "#7f1d1d"),
}


_MOST_ARROWS = 3  # Into one box. More meet in a dot first, or two wide groups would need an arrow for each pair.


class _Flow:
    """Works out what each box follows. Lanes are visited in the order that their events came."""

    def __init__(self) -> None:
        self.dots: list[list[str]] = []  # The boxes that meet in each.
        self._lanes: dict[str, LaneInfo] = {}
        self._tails: dict[str, list[str]] = {}  # The last boxes of each lane that has begun.
        self._open: dict[str, list[LaneInfo]] = {}  # The lanes that each lane has forked, and not yet joined.
        self._ended: dict[str, list[str]] = {}  # The last boxes of each lane that is over.

    def see(self, lane: LaneInfo) -> None:
        if lane.key in self._lanes:
            return
        self._lanes[lane.key] = lane
        if lane.parent is not None:
            siblings = self._open.get(lane.parent)
            if not siblings or lane.group is None or siblings[0].group != lane.group:
                self._tails[lane.parent] = self._ends(lane.parent)
                self._open[lane.parent] = []
            self._open[lane.parent].append(lane)

    def add(self, box: str, lane: LaneInfo) -> list[str]:
        """Put a box at the end of a lane, and give those that it follows."""
        before = self._ends(lane.key)
        self._tails[lane.key] = [box]
        self._open.pop(lane.key, None)
        return before

    def _ends(self, key: str) -> list[str]:
        """The last boxes of a lane so far. The lanes that it looks through have ended, so each is worked out once."""
        ahead = [key]
        while True:
            behind = self._behind(ahead[-1])
            if unknown := [each for each in behind if each not in self._ended]:
                ahead += reversed(unknown)
                continue
            last = ahead.pop()
            ends = self._met(box for each in behind for box in self._ended[each]) if behind else self._own(last)
            if not ahead:
                return ends
            self._ended[last] = ends
            while len(ahead) > 1 and ahead[-1] in self._ended:
                ahead.pop()

    def _behind(self, key: str) -> Sequence[str]:
        """The lanes whose ends are this one's: those that it has forked or, until it has a box, those that it needs."""
        if forked := self._open.get(key):
            needed = {need for each in forked for need in each.needs}
            return [each.key for each in forked if each.key not in needed]
        return self._lanes[key].needs if key in self._lanes and key not in self._tails else ()

    def _own(self, key: str) -> list[str]:
        if key in self._tails:
            return self._tails[key]
        parent = self._lanes[key].parent if key in self._lanes else None
        return [] if parent is None else self._tails[parent]

    def _met(self, boxes: Iterable[str]) -> list[str]:
        found = list(dict.fromkeys(boxes))
        if len(found) <= _MOST_ARROWS:
            return found
        self.dots.append(found)
        return [f"j{len(self.dots) - 1}"]


def diagram(events: Sequence[Event]) -> str:
    flow = _Flow()
    ids: dict[str, str] = {}
    boxes: dict[str, Event] = {}
    arrows: list[str] = []
    for event in events:
        flow.see(event.lane)
        if event.state is State.WAITING:
            continue
        if event.key not in ids:
            box = ids[event.key] = f"n{len(ids)}"
            arrows += (f"    {source} --> {box}" for source in flow.add(box, event.lane))
            arrows += [f"    {ids[event.action_key]} -.- {box}"] if event.action_key in ids else []
        boxes[ids[event.key]] = event

    lines = ["flowchart TD"]
    for box, event in boxes.items():
        note = event.state.value + ("" if event.error is None else f": {type_name(event.error)}")
        note += f", attempt {event.attempt}" if event.attempt > 1 else ""
        label = f'"{mermaid_label(event.step)}<br/>{mermaid_label(note)}"'
        lines.append(f"    {box}{f'([{label}])' if event.lane.undo else f'[{label}]'}:::{event.state.name.lower()}")
    for number, sources in enumerate(flow.dots):
        lines += [f'    j{number}((" "))', *(f"    {source} --- j{number}" for source in sources)]
    lines += arrows
    for state in dict.fromkeys(event.state for event in boxes.values()):
        fill, stroke = _COLOURS[state]
        lines.append(f"    classDef {state.name.lower()} fill:{fill},stroke:{stroke},color:#111827")
    return "\n".join(lines)

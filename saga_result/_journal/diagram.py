"""A run's events as a Mermaid flowchart."""

from collections.abc import Sequence

from saga_result._model.events import Event, Lane, State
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


class _Flow:
    """Works out what each box follows. Lanes are visited in the order that their events came."""

    def __init__(self) -> None:
        self._lanes: dict[str, Lane] = {}
        self._tails: dict[str, list[str]] = {}  # The last boxes of each lane that has begun.
        self._open: dict[str, list[Lane]] = {}  # The lanes that each lane has forked, and not yet joined.

    def see(self, lane: Lane) -> None:
        if lane.key in self._lanes:
            return
        self._lanes[lane.key] = lane
        if lane.parent is not None:
            siblings = self._open.get(lane.parent)
            if not siblings or lane.group is None or siblings[0].group != lane.group:
                self._tails[lane.parent] = self.ends(lane.parent)
                self._open[lane.parent] = []
            self._open[lane.parent].append(lane)

    def ends(self, key: str) -> list[str]:
        """The boxes that the next one in this lane follows."""
        found: dict[str, None] = {}
        ahead, seen = [key], set()
        while ahead:
            key = ahead.pop()
            if key in seen:
                continue
            seen.add(key)
            lane = self._lanes.get(key)
            if forked := self._open.get(key):
                needed = {need for each in forked for need in each.needs}
                ahead += (each.key for each in reversed(forked) if each.key not in needed)
            elif key in self._tails:
                found.update(dict.fromkeys(self._tails[key]))
            elif lane is not None and lane.needs:
                ahead += reversed(lane.needs)
            elif lane is not None and lane.parent is not None:
                found.update(dict.fromkeys(self._tails[lane.parent]))
        return list(found)

    def add(self, key: str, lane: Lane) -> list[str]:
        before = self.ends(lane.key)
        self._tails[lane.key] = [key]
        self._open.pop(lane.key, None)
        return before


def diagram(events: Sequence[Event]) -> str:
    flow = _Flow()
    boxes: dict[str, Event] = {}
    follows: dict[str, list[str]] = {}
    for event in events:
        flow.see(event.lane)
        if event.state is not State.WAITING:
            if event.key not in boxes:
                follows[event.key] = flow.add(event.key, event.lane)
            boxes[event.key] = event

    ids = {key: f"n{index}" for index, key in enumerate(boxes)}
    lines = ["flowchart TD"]
    for key, event in boxes.items():
        note = event.state.value + ("" if event.error is None else f": {type_name(event.error)}")
        note += f", attempt {event.attempt}" if event.attempt > 1 else ""
        label = f'"{mermaid_label(event.step)}<br/>{mermaid_label(note)}"'
        lines.append(
            f"    {ids[key]}{f'([{label}])' if event.lane.undo else f'[{label}]'}:::{event.state.name.lower()}"
        )
    joins: dict[tuple[str, ...], str] = {}
    for key, event in boxes.items():
        sources = [ids[each] for each in follows[key]]
        if len(sources) > 3:  # One dot between two wide groups, and not an edge for each pair.
            if tuple(sources) not in joins:
                joins[tuple(sources)] = join = f"j{len(joins)}"
                lines += [f'    {join}((" "))', *(f"    {source} --- {join}" for source in sources)]
            sources = [joins[tuple(sources)]]
        lines += (f"    {source} --> {ids[key]}" for source in sources)
        if event.action_key in ids:
            lines.append(f"    {ids[event.action_key]} -.- {ids[key]}")
    for state in dict.fromkeys(event.state for event in boxes.values()):
        fill, stroke = _COLOURS[state]
        lines.append(f"    classDef {state.name.lower()} fill:{fill},stroke:{stroke},color:#111827")
    return "\n".join(lines)

"""Stuck sagas as text for a terminal, and as JSON. Users' names and labels are escaped, so that they stay text."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import datetime

from tabulate import tabulate

from saga_result._engine import StuckSaga, StuckStep, listing, printable, shape

_MOST_MOMENTS = 60

_MEANINGS = {
    "retry": "try the failed step or undo again, and go on",
    "rollback": "undo what stands, on your word that what is in doubt did NOT land, or has an undo there",
    "resolve": "your word that a step or undo DID land: go on from there",
    "dismiss": "it was settled elsewhere: run nothing",
}


def as_json(sagas: StuckSaga | Sequence[StuckSaga]) -> str:
    data = asdict(sagas) if isinstance(sagas, StuckSaga) else list(map(asdict, sagas))
    return json.dumps(data, indent=2, default=datetime.isoformat)


def overview(sagas: Sequence[StuckSaga]) -> str:
    rows = [
        (
            saga.id,
            _title(saga),
            saga.state + (f", {saga.decided} decided" if saga.decided else ""),
            _time(saga.since),
            saga.error or "",
            listing(step.name for step in saga.in_doubt),
            listing(step.name for step in saga.standing),
        )
        for saga in sagas
    ]
    table = _table(rows, ["ID", "SAGA", "STATE", "SINCE (UTC)", "ERROR", "IN DOUBT", "STANDS"])
    return (
        f"{table}\n\n{len(sagas):,} stuck. `show ID` gives the keys and the open decisions."
        if sagas
        else "No saga is stuck."
    )


def details(saga: StuckSaga) -> str:
    facts = [
        ("Workflow", saga.id),
        ("Saga", _title(saga)),
        ("State", saga.state),
        ("Since", f"{_time(saga.since)} UTC"),
    ]
    optional = ("Error", saga.error), ("Unwinding for", saga.cause), ("Note", saga.remark)
    facts += [(title, text) for title, text in optional if text]
    facts += [("Decided", f"{saga.decided}, which waits for a worker")] if saga.decided else []
    stands = "Recorded as done, and perhaps undone since: see the timeline" if saga.state == "unknown" else "Stands"
    timeline = [
        (_time(each.time), "<-" if each.undo else "->", each.step, each.state, each.key) for each in saga.timeline
    ]
    earlier = f", after {len(timeline) - _MOST_MOMENTS:,} earlier steps" if len(timeline) > _MOST_MOMENTS else ""
    decisions = [(verb, "open", _MEANINGS[verb]) for verb in saga.decisions]
    sections: dict[str, Sequence[Sequence[str]]] = {
        "In doubt: ask the service whether it saw this key": _failures(saga.in_doubt),
        "Failed": _failures(saga.failed),
        stands: _steps(saga.standing) + [(f"and {saga.omitted:,} more",)] * bool(saga.omitted),
        f"Timeline{earlier}": timeline[-_MOST_MOMENTS:],
        "Keys for resolve": _resolvable(saga),
        "Decisions": decisions + [(verb, "closed", why) for verb, why in saga.closed.items()],
    }
    parts = [f"{title}\n  " + _table(rows).replace("\n", "\n  ") for title, rows in sections.items() if rows]
    return "\n\n".join([_table(facts), *parts])


def _steps(steps: Iterable[StuckStep]) -> list[tuple[str, ...]]:
    return [
        (each.name, each.key or "", *([f"undo: {each.undo}", each.undo_key or ""] * bool(each.undo))) for each in steps
    ]


def _failures(steps: Iterable[StuckStep]) -> list[tuple[str, ...]]:
    warning = "rollback runs its undo, {}: do NOT reverse it by hand"
    return [
        (each.name, each.key or "", each.error or "", warning.format(each.undo) * bool(each.undo)) for each in steps
    ]


def _resolvable(saga: StuckSaga) -> list[tuple[str, ...]]:
    names = {each.undo_key: f"all of the undo {each.undo}" for each in saga.standing}
    names |= {each.key: each.name for each in (*saga.in_doubt, *saga.failed)}
    return [
        (names.get(key, ""), key, f"--value {shape(schema)}" if schema else "")
        for key, schema in saga.resolvable.items()
    ]


def _table(rows: Iterable[Sequence[str]], headers: Sequence[str] = ()) -> str:
    return tabulate([list(map(printable, row)) for row in rows], headers, tablefmt="plain", disable_numparse=True)


def _title(saga: StuckSaga) -> str:
    return saga.name if saga.label is None else f"{saga.name} [{saga.label}]"


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"

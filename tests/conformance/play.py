"""What every runner's workflow does with a case. A workflow is given only the case's id."""

import asyncio
from dataclasses import dataclass, field

from saga_result import Journal, RollbackError, unwind

CASES = {}


@dataclass
class Pass:
    """One execution of the workflow to its end. An engine may make several."""

    journal: Journal = field(default_factory=Journal)
    result: object = None
    error: BaseException | None = None
    later: object = None  # The result of unwinding what was pending, or its `RollbackError`.

    def seen(self):
        events = [(each.step, each.key, each.state, each.attempt, type(each.error)) for each in self.journal.events]
        endings = repr(self.result), type(self.error), type(self.later)
        return events, endings, self.journal.in_doubt, len(self.journal.pending)


@dataclass
class Case:
    sagas: tuple
    options: dict
    then_unwind: bool | dict  # A dict has the options that differ in the later run.
    passes: list = field(default_factory=list)


async def play(case_id, run):
    case = CASES[case_id]
    options = dict(case.options)
    observers = options.pop("observers", [])
    for saga in case.sagas:
        this = Pass()
        try:
            this.result = await run(saga, observers=[*observers, this.journal], **options)
        except (Exception, asyncio.CancelledError, KeyboardInterrupt) as error:
            this.error = error
    if case.then_unwind:
        options |= {} if case.then_unwind is True else case.then_unwind
        try:
            this.later = await run(unwind(this.journal.pending), **options)
        except RollbackError as error:
            this.later = error
    case.passes.append(this)
    return this

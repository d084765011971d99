"""What the sagas of one workflow run share: its memo, an operator's signals, and the knowledge of a restart."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from saga_result._engine import HEADER, Decision
from saga_result.temporal._inquiry import Findings, ask
from saga_result.temporal._notes import BEGUN, BEGUN_LATE, CHAIN, INQUIRY, LOCAL, NOBODY, SIGNAL, Chain


class Keeper:
    def __init__(self) -> None:
        info = workflow.info()
        self.sagas = 0
        self.decisions: list[Decision] = []
        self.listeners: list[Callable[[], None]] = []  # Told of each decision.
        self.findings: Findings | None = None  # Of the latest restart.
        self.awaits_decision = False  # An operator has reset the workflow, and a signal is on its way.
        self.unwound: list[BaseException] = []  # Exceptions that a saga has run undos for.
        self.chain: Chain = {
            "base": info.original_execution_run_id,
            "version": 0,
            "writer": info.original_execution_run_id,
        }
        self._is_format_2 = False
        self._unwritten: dict[str, Any] = {key: None for key in info.raw_memo if key.startswith(HEADER)}  # Inherited.
        self._inquiry: asyncio.Future[None] | None = None
        self._has_written = False  # Since the last recording began.
        self._recording: asyncio.Future[None] | None = None
        # A reset changes the seed, at the same point on every replay. Before now, only a patch can record one.
        was_reset = workflow.unsafe.is_replaying() or info.run_id != info.original_execution_run_id
        restarted = (was_reset and workflow.patched("saga-result-reset")) or info.attempt > 1
        self._seed = None if restarted else workflow.random_seed()
        workflow.set_signal_handler(SIGNAL, self._hear)

    @staticmethod
    def existing() -> "Keeper | None":
        keeper = getattr(workflow.get_signal_handler(SIGNAL), "__self__", None)
        return keeper if isinstance(keeper, Keeper) else None

    def _hear(self, decision: Decision) -> None:
        self.decisions.append(decision)
        for listener in self.listeners:
            listener()

    def begin(self) -> bool:
        """Count one more saga, and say whether it is of format 2. One that format 1 began is replayed with no patch."""
        self.sagas += 1
        if not self._is_format_2 and self.sagas == 1:
            self._is_format_2 = workflow.patched(BEGUN)
        elif not self._is_format_2:
            self._is_format_2 = workflow.patched(f"{BEGUN}-from-{self.sagas}") and workflow.patched(BEGUN_LATE)
        return self._is_format_2

    def inquiry(self) -> asyncio.Future[None] | None:
        """What to wait for before `findings` is up to date, if anything."""
        if self._seed != workflow.random_seed():
            self._seed, self._inquiry = workflow.random_seed(), asyncio.ensure_future(self._inquire())
        return None if self._inquiry is None or self._inquiry.done() else self._inquiry

    async def _inquire(self) -> None:
        findings: Findings = await ask(INQUIRY)
        self.findings, written = findings, findings["written"]
        self.chain["base"] = findings["base"]
        self.chain["version"] = max(self.chain["version"], written.get(CHAIN, {}).get("version", 0))
        self._unwritten |= written  # They are written with the next note, so that a run which is refused writes none.
        if (decision := findings["reopened_for"]) is not None:
            self.awaits_decision = decision["serial"] is not None
            if decision["serial"] is None:
                self._hear(decision)

    def write(self, notes: Mapping[str, object]) -> None:
        self.chain["version"] += 1
        workflow.upsert_memo({**self._unwritten, **notes, CHAIN: self.chain})
        self._unwritten, self._has_written = {}, True

    def recording(self) -> asyncio.Future[None] | None:
        """What to wait for before the notes are in the history, if anything. They get there as a workflow task ends."""
        if self._has_written and workflow.patched(LOCAL):
            self._has_written, self._recording = False, asyncio.ensure_future(_signal_nobody())
        return None if self._recording is None or self._recording.done() else self._recording

    async def next_task(self) -> None:
        """A run that has local activities does this often, so it does it the quick way."""
        await (workflow.sleep(0.001) if self._recording is None else _signal_nobody())


async def _signal_nobody() -> None:
    """The server answers at once, in a new workflow task. The shortest timer takes it about a second."""
    with suppress(ApplicationError):
        await workflow.get_external_workflow_handle(f"{NOBODY}.{workflow.info().run_id}").signal(NOBODY)

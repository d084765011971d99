"""The one seam between the rules and the engines. An engine imports nothing else that is private, and holds no rule."""

from saga_result._core.attempt import Call
from saga_result._core.bodies import is_failing
from saga_result._core.cancellation import expire, has_arrived, interrupt
from saga_result._core.execute import deliver, execute
from saga_result._core.outcomes import Failed, Outcome
from saga_result._core.report import Ended
from saga_result._core.run import Run
from saga_result._core.standing import log as log_what_stands
from saga_result._core.turns import drive, errand
from saga_result._engine.calling import Caller, OnLoop, OnThisThread, record
from saga_result._engine.durable import Durable, apply_defaults, can_be_stopped, undoes_main_lane
from saga_result._engine.history import Ending, Moment, is_of_undo, landed_in, moment, of_saga_types, remains_in
from saga_result._engine.notes import (
    HEADER,
    Decision,
    Header,
    Item,
    Mark,
    Note,
    Verb,
    header_for,
    note_for,
    note_key,
    notes_in,
    run_id_after_restart,
    run_id_from,
)
from saga_result._engine.operator import Decisions, Engine, Workflow, bound_by
from saga_result._engine.recovering import GoAgain, Recovering
from saga_result._engine.remote import RemoteAttempt, request_for, worker_retries
from saga_result._engine.rounds import Rounds, Turn, aborted, deliver_picklable, refuse_cancel_option
from saga_result._engine.stuck import StuckSaga, StuckStep
from saga_result._engine.values import shape
from saga_result._local.awaiting import finish_timed, running_loop
from saga_result._local.machine import jittered
from saga_result._local.tasks import Tasks
from saga_result._model import checks
from saga_result._model.keys import NamedKeys
from saga_result._model.misuse import claim, described
from saga_result._model.step import ABORTED, DONE, RAISED, REFUSED, TIMED_OUT, UNSENT, Reply, step_of
from saga_result._model.text import listing, printable, type_name
from saga_result._wire.classes import blank_exception, descendants, only_one
from saga_result._wire.codec import OPEN
from saga_result._wire.given import message_for
from saga_result._wire.replies import failure_of, is_packed, pack, replies_of, verdict_of
from saga_result._wire.requests import check_bound, requests_of, steps_in

__all__ = [
    "ABORTED",
    "DONE",
    "HEADER",
    "OPEN",
    "RAISED",
    "REFUSED",
    "TIMED_OUT",
    "UNSENT",
    "Call",
    "Caller",
    "Decision",
    "Decisions",
    "Durable",
    "Ended",
    "Ending",
    "Engine",
    "Failed",
    "GoAgain",
    "Header",
    "Item",
    "Mark",
    "Moment",
    "NamedKeys",
    "Note",
    "OnLoop",
    "OnThisThread",
    "Outcome",
    "Recovering",
    "RemoteAttempt",
    "Reply",
    "Rounds",
    "Run",
    "StuckSaga",
    "StuckStep",
    "Tasks",
    "Turn",
    "Verb",
    "Workflow",
    "aborted",
    "apply_defaults",
    "blank_exception",
    "bound_by",
    "can_be_stopped",
    "check_bound",
    "checks",
    "claim",
    "deliver",
    "deliver_picklable",
    "descendants",
    "described",
    "drive",
    "errand",
    "execute",
    "expire",
    "failure_of",
    "finish_timed",
    "has_arrived",
    "header_for",
    "interrupt",
    "is_failing",
    "is_of_undo",
    "is_packed",
    "jittered",
    "landed_in",
    "listing",
    "log_what_stands",
    "message_for",
    "moment",
    "note_for",
    "note_key",
    "notes_in",
    "of_saga_types",
    "only_one",
    "pack",
    "printable",
    "record",
    "refuse_cancel_option",
    "remains_in",
    "replies_of",
    "request_for",
    "requests_of",
    "run_id_after_restart",
    "run_id_from",
    "running_loop",
    "shape",
    "step_of",
    "steps_in",
    "type_name",
    "undoes_main_lane",
    "verdict_of",
    "worker_retries",
]

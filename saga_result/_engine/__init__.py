"""The one seam between the rules and the engines. An engine imports nothing else that is private, and holds no rule."""

from saga_result._core.attempt import Call
from saga_result._core.bodies import is_failing
from saga_result._core.cancellation import has_arrived, interrupt
from saga_result._core.execute import deliver, execute
from saga_result._core.outcomes import Failed, Outcome
from saga_result._core.run import Run
from saga_result._core.turns import drive
from saga_result._engine.calling import Caller, OnLoop, OnThisThread
from saga_result._engine.durable import Durable, apply_defaults
from saga_result._engine.remote import RemoteAttempt, request_for, worker_retries
from saga_result._engine.rounds import Rounds, Turn, aborted, deliver_picklable, refuse_cancel_option, run_id_from
from saga_result._local.awaiting import finish_timed, running_loop
from saga_result._local.machine import jittered
from saga_result._local.tasks import Tasks
from saga_result._model import checks
from saga_result._model.misuse import claim, described
from saga_result._model.step import ABORTED, DONE, RAISED, REFUSED, TIMED_OUT, UNSENT, Reply, step_of
from saga_result._model.text import printable, type_name
from saga_result._wire.classes import blank_exception, descendants, only_one
from saga_result._wire.codec import OPEN
from saga_result._wire.replies import failure_of, is_packed, pack, replies_of, verdict_of
from saga_result._wire.requests import requests_of

__all__ = [
    "ABORTED",
    "DONE",
    "OPEN",
    "RAISED",
    "REFUSED",
    "TIMED_OUT",
    "UNSENT",
    "Call",
    "Caller",
    "Durable",
    "Failed",
    "OnLoop",
    "OnThisThread",
    "Outcome",
    "RemoteAttempt",
    "Reply",
    "Rounds",
    "Run",
    "Tasks",
    "Turn",
    "aborted",
    "apply_defaults",
    "blank_exception",
    "checks",
    "claim",
    "deliver",
    "deliver_picklable",
    "descendants",
    "described",
    "drive",
    "execute",
    "failure_of",
    "finish_timed",
    "has_arrived",
    "interrupt",
    "is_failing",
    "is_packed",
    "jittered",
    "only_one",
    "pack",
    "printable",
    "refuse_cancel_option",
    "replies_of",
    "request_for",
    "requests_of",
    "run_id_from",
    "running_loop",
    "step_of",
    "type_name",
    "verdict_of",
    "worker_retries",
]

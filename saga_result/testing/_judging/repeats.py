"""A step that is delivered twice, dies halfway or lands late must leave no trace of that."""

from collections.abc import Iterator
from itertools import product

from saga_result._model.step import Verdict
from saga_result.testing._judging import blame
from saga_result.testing._judging.problems import Blame, Problem
from saga_result.testing._judging.twins import Twins
from saga_result.testing._trying.atlas import outwards
from saga_result.testing._trying.freezing import plain_data
from saga_result.testing._trying.plans import Fault, Plan
from saga_result.testing._trying.records import Delivery, Trial
from saga_result.testing._trying.snapshots import differences, same, shown, shown_path

_SAME_ANSWER = "Keep its answer by step_info().key, together with its effect, and give that answer to a repeat."
_KEEP_THE_KEY = "Keep the keys that the service has seen, after an undo too, and do nothing for one of them."
_FENCE = (
    "Make the undo leave a mark under step_info().action_key, and the step do nothing if it finds that mark. "
    "Then say fenced=True."
)


async def repeat_shows(twins: Twins, trial: Trial) -> Problem | None:
    """A duplicate, or an attempt that took effect and is made good by another."""
    repeats = [each for each in trial.struck if await _is_repeated(twins, trial, each)]
    if not repeats:
        return None
    plan = trial.plan
    for each in repeats:
        assert each.strike is not None
        crash = each.strike._replace(kind=Fault.CRASH, moment=0)
        plan = plan.swapping(each.strike, crash) if each.heard else plan.without([each.site.position])
    if not (found := differences((await twins.summary(plan)).final, trial.final)):
        return None
    by_hand = [each.name for each in repeats if each in trial.doubts]
    trial = await twins.closer(trial)
    culprit = blame.repeated(trial, trial.deliveries, ())
    if culprit is None and by_hand:
        advice = "Use Retry, which keeps the key, or give it with_precompensation."
        culprit = Blame(by_hand[0], "is called again under a new key, and takes effect twice", advice)
    if culprit is None and trial.choices and all(each.heard for each in repeats):
        return None  # The effect only came sooner, ahead of another branch's.
    culprit = culprit or Blame(repeats[0].name, "is not idempotent: a repeat changes how the saga ends", _SAME_ANSWER)
    return Problem(culprit, trial, found, "against a single delivery")


async def _is_repeated(twins: Twins, trial: Trial, struck: Delivery) -> bool:
    if not struck.heard:
        return struck not in trial.doubts
    took_effect = struck.fault is Fault.LOST_REPLY or (struck.fault is Fault.CRASH and struck.ran)
    if not took_effect or struck.site.undo or struck.done or struck.refused:
        return False
    if struck not in trial.doubts:
        return True
    again = [each for each in trial.deliveries[struck.index :] if each.done and each.name == struck.name]
    if not again or not trial.succeeded or any(each.site.undo for each in trial.deliveries):
        return False
    # A body's own retry makes up the number of successes. A loop that goes on to its next item does not.
    calm = await twins.run(trial.plan.without([struck.site.position]))
    return _successes(calm, struck.name) == _successes(trial, struck.name)


def _successes(trial: Trial, name: str) -> int:
    return sum(each.done and each.heard and each.name == name for each in trial.deliveries)


def suspects(trial: Trial) -> Iterator[tuple[Blame, Plan]]:
    """Steps that met a fault badly, which may show only in a later step. Each comes with the plan that spares it."""
    for struck in reversed(trial.struck):
        assert struck.strike is not None
        without = trial.plan.without([struck.site.position])
        if struck.strike.halfway:
            yield _half_done(struck, struck.strike.moment), without
        elif struck.site.undo is None and (culprit := _answers_differently(trial, struck)):
            yield culprit, without


def _half_done(struck: Delivery, point: int) -> Blame:
    if struck.done:
        advice = "Let the exception through, so that it is tried again or stays pending."
        return Blame(struck.name, f"swallows an error at its fault point {point}, and reports success", advice)
    if struck.refused:
        advice = "A Failure promises that the step did nothing. Let the exception through, or use a transaction."
        return Blame(struck.name, f"turns an error at its fault point {point} into a refusal", advice)
    advice = "Put its writes and its key in one transaction, or make each write a step of its own."
    return Blame(struck.name, f"is not atomic: a crash at its fault point {point} leaves it half done", advice)


def _answers_differently(trial: Trial, struck: Delivery) -> Blame | None:
    first = struck.own
    again = next((each for each in trial.at_position(struck.site.position)[1:] if each.reply is each.own), None)
    if first is None or again is None or first.verdict is not Verdict.DONE:
        return None
    later = shown(again.reply.payload)
    if not again.done:
        how = "refuses with" if again.refused else "raises"
        return Blame(struck.name, f"is not idempotent: a repeat trips on its own work, and {how} {later}", _SAME_ANSWER)
    if same(plain_data(first.payload), plain_data(again.reply.payload)):
        return None
    problem = f"is not idempotent: it answers {shown(first.payload)}, and then {later} to a repeat"
    return Blame(struck.name, problem, _SAME_ANSWER)


def on_time(plan: Plan) -> Iterator[Plan]:
    """The plans in which each late request never lands, or lands at once. The first has none landing."""
    late = [strike for strike in plan.strikes if strike.kind is Fault.LATE]
    for kinds in product((Fault.CRASH, Fault.LOST_REPLY), repeat=len(late)):
        twin = plan
        for strike, kind in zip(late, kinds, strict=True):
            twin = twin.swapping(strike, strike._replace(kind=kind, moment=0))
        yield twin


async def landed_late(twins: Twins, trial: Trial) -> Problem:
    """A late request has left the world as no punctual one would."""
    found = differences((await twins.summary(next(on_time(trial.plan)))).final, trial.final)
    trial, path = await twins.closer(trial), found[0].path if found else ()
    landings = [each for each in trial.deliveries if each.fault is Fault.LATE and each.echo]
    landing = next((each for each in landings if blame.change(trial, each, path)), landings[0])
    before, around = trial.deliveries[: landing.index], outwards(landing.site.scope)
    undos = [each for each in before if each.site.undo and each.site.undo.scope in around]
    writers = [each for each in before if each.site.position != landing.site.position]
    writers = [each for each in writers if found and blame.change(trial, each, path)]
    fence = landing.site.precompensation
    if undos:
        broken_word = ", although that is declared a fence" if fence and fence.fenced else ""
        problem, advice = f"after its undo {undos[0].name}{broken_word}", _FENCE if fence else _KEEP_THE_KEY
    elif writers:
        problem, advice = f"over what {writers[-1].name} did to {shown_path(path)}", _KEEP_THE_KEY
    else:
        problem, advice = "after the saga has gone on", _KEEP_THE_KEY
    culprit = Blame(landing.name, f"can time out and land late, {problem}", advice)
    return Problem(culprit, trial, found, "against a request that never lands")

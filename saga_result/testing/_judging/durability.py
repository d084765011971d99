"""A run that is replayed on its stored answers must go on as the run in memory does."""

from saga_result._model.text import listing, type_name
from saga_result.testing._judging.blame import net
from saga_result.testing._judging.problems import Blame, Problem
from saga_result.testing._judging.twins import Twins, check_steady
from saga_result.testing._trying.records import Asked, Divergence, Trial
from saga_result.testing._trying.snapshots import differences, shown, shown_path

_PURE = (
    "A body runs again after each restart, on the stored answers. Draw ids, and read the clock and the world, in "
    "steps. What a step learns must be in its value."
)
_MEMORY = "Steps that have run are not run again, so return what a later step or an undo needs as the step's value."


async def replay_differs(twins: Twins, trial: Trial) -> Problem | None:
    replays = trial.replays
    if replays.unstored:
        name, error = replays.unstored
        return Problem(Blame(name, "has an answer that an engine cannot store", f"{error}."), trial)
    if problem := _dropped_attribute(trial):
        return problem
    if replays.divergence:
        return Problem(_diverged(trial, replays.divergence), trial)
    if replays.effects:
        problem_ = f"changes {shown_path(replays.effects[0].path)} in its body, and does so again on a replay"
        return Problem(Blame(trial.name, problem_, "Move that into a step."), trial, replays.effects, "across a replay")
    plan = trial.plan._replace(durable=False)
    in_memory = await twins.summary(plan)
    found = differences(in_memory.final, trial.final)
    if not found and (in_memory.outcomes, in_memory.course) == (trial.outcomes, trial.course):
        return None
    check_steady(twin := await twins.closer(await twins.run(plan)), await twins.run(plan))
    trial, path = await twins.closer(trial), found[0].path if found else ()
    strays = [
        one
        for one, two in zip(trial.deliveries, twin.deliveries, strict=False)
        if (one.name, one.reply.verdict) != (two.name, two.reply.verdict)
        or net(trial, [one], path) != net(twin, [two], path)
    ]
    if strays and strays[0].name == twin.deliveries[strays[0].index].name:
        lost = f", such as {listing(list(replays.forgotten))}" if replays.forgotten else ""
        blame = Blame(strays[0].name, f"needs memory that a restart loses{lost}", _MEMORY)
    else:
        blame = Blame(trial.name, "goes another way on answers that have been stored and read back", _PURE)
    return Problem(blame, trial, found, "against a run in memory")


def _dropped_attribute(trial: Trial) -> Problem | None:
    for error in trial.atlas.exceptions:
        if not isinstance(error, AttributeError) or error.name is None:
            continue
        for step, original, copy in trial.replays.rebuilt:
            if error.obj is copy and hasattr(original, error.name):
                problem = f"raises {type_name(original)}, and the saga reads its .{error.name}, which an engine drops"
                advice = "An engine keeps only attributes that are plain data. Read it in the step, and pass that on."
                return Problem(Blame(step, problem, advice), trial, error=error)
    return None


def _diverged(trial: Trial, divergence: Divergence) -> Blame:
    expected, found = divergence
    if expected and found and (expected.position, expected.name) == (found.position, found.name):
        first = next(iter(differences(expected.data, found.data)), None)
        how = f": {shown(first.found)}, and not {shown(first.expected)}" if first else ""
        return Blame(found.name, f"is given other arguments when the body is replayed{how}", _PURE)
    problem = f"goes another way when it is replayed after {trial.replays.after}"
    return Blame(trial.name, f"{problem}: to {_name(found)}, and not to {_name(expected)}", _PURE)


def _name(asked: Asked | None) -> str:
    return asked.name if asked else "its end"

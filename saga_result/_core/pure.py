"""The nodes with no effect: calling the user's pure functions, and saying when one gives the wrong kind of thing."""

from returns.result import Failure, Success

from saga_result._core.lane import Lane
from saga_result._core.outcomes import REFUSAL, Failed, Outcome, authored_refusal
from saga_result._model.misuse import described, not_a_saga
from saga_result._model.saga import Alt, AnySaga, Bind, BindResult, Catch, Chain, Map, Saga, name_of

NODES = (Bind, BindResult, Map, Alt)


def is_plain(value: object) -> bool:
    return type(value) is not Success and type(value) is not Failure and not isinstance(value, Saga)


def enter(lane: Lane, node: Chain) -> AnySaga:
    lane.frames.append(node)
    while type(saga := node.source) is Bind:  # A pipeline is nested to the left, as deep as it is long.
        lane.frames.append(node := saga)
    return saga


def resume_bind(lane: Lane, node: Chain, outcome: Outcome) -> AnySaga | Outcome:
    lane.frames.pop()
    return outcome if type(outcome) is Failed else go_on(node, outcome.unwrap())


def go_on(node: Chain, given: object) -> AnySaga:
    saga = node.then(given)
    if not isinstance(saga, Saga):
        raise not_a_saga(f"{_function_of(node)} must return a saga", saga)
    return saga


def resume_map(lane: Lane, node: Map, outcome: Outcome) -> Outcome:
    lane.frames.pop()
    return outcome if type(outcome) is Failed else Success(_plain(node, outcome.unwrap()))


def resume_bind_result(lane: Lane, node: BindResult, outcome: Outcome) -> Outcome:
    lane.frames.pop()
    if type(outcome) is Failed:
        return outcome
    result = node.then(outcome.unwrap())
    if type(result) is Success:
        return result
    if type(result) is Failure:
        return authored_refusal(result.failure())
    raise TypeError(f"{_function_of(node)} must return a Result, got {described(result)}: use map, or bind")


def resume_alt(lane: Lane, node: Alt, outcome: Outcome) -> Outcome:
    lane.frames.pop()
    if type(outcome) is Failed and outcome.kind is REFUSAL:
        return outcome._replace(error=_plain(node, outcome.error))
    return outcome


def catch(node: Catch, outcome: Outcome) -> Outcome:
    if type(outcome) is Failed and outcome.can_be_caught and outcome.all_match(node.kinds):
        return authored_refusal(_plain(node, outcome.error), outcome.place)
    return outcome


def _plain(node: Chain, given: object) -> object:
    answer = node.then(given)
    if not is_plain(answer):
        fix = "use bind for a saga, and bind_result for a Result" if type(node) is Map else "return the error itself"
        raise TypeError(f"{_function_of(node)} must return a plain value, got {described(answer)}: {fix}")
    return answer


def _function_of(node: Chain) -> str:
    return f"the function given to {node.method} after {name_of(node)!r}"

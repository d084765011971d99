"""Calling the user's pure functions, and telling them when one gives the wrong kind of thing."""

from typing import Any

from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Failure, Result, Success

from saga_result._core.faults import EXCEPTION, REFUSAL, Fault
from saga_result._model.saga import SAGAS, Alt, BindResult, Catch, Map, Term, described, method_of, name_of, not_a_saga

NOT_VALUES = SAGAS | {Success, Failure}


def apply(node: Any, outcome: Any) -> Any:
    """`map`, `bind_result`, `alt` and `catch`: pure functions of an outcome."""
    kind = type(node)
    if type(outcome) is Fault:
        takes = kind is Catch and outcome.kind is EXCEPTION and outcome.all_match(node.kinds)
        if takes or (kind is Alt and outcome.kind is REFUSAL):
            return Fault(REFUSAL, _plain(node, node.then(outcome.error)), outcome.step)
    elif kind is Map:
        return _plain(node, node.then(outcome))
    elif kind is BindResult:
        result = node.then(outcome)
        if type(result) is Success:
            return result.unwrap()
        if type(result) is Failure:
            return Fault(REFUSAL, result.failure())
        raise TypeError(f"{_function_of(node)} must return a Result, got {described(result)}: use map, or bind")
    return outcome


def _plain(node: Any, answer: object) -> object:
    if type(answer) in NOT_VALUES:
        fix = "use bind for a saga, and bind_result for a Result" if type(node) is Map else "return the error itself"
        raise TypeError(f"{_function_of(node)} must return a plain value, got {described(answer)}: {fix}")
    return answer


def _function_of(node: Any) -> str:
    return f"the function given to {method_of(node)} after {name_of(node)!r}"


def not_continued(node: Any, answer: object) -> TypeError:
    return not_a_saga(f"{_function_of(node)} must return a saga", answer)


def returned_container(name: str, answer: object) -> TypeError:
    fix = "`return (yield from saga)`" if isinstance(answer, Term) else "`return value`, or `yield from fail(error)`"
    return TypeError(f"the body of {name!r} must return a plain value, got {described(answer)}: write {fix}")


def check_not_iterated(name: str, exception: BaseException) -> None:
    """`yield from Failure(error)` is valid Python, which ends in an exception that explains nothing."""
    trace = exception.__traceback__
    while trace and type(exception) is UnwrapFailedError:
        if trace.tb_frame.f_code is Result.__iter__.__code__:
            problem = f"the body of {name!r} must yield only sagas"
            raise not_a_saga(problem, exception.halted_container) from exception
        trace = trace.tb_next

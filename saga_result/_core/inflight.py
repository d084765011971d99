"""Tell an exception that a body is handling from one that is passing through it.

    except TimeoutError:                    finally:
        yield from use_backup()                 yield from unlock()

If the step on the left refuses, that is the saga's answer. If the one on the right does, the exception must go on,
or a crash would turn into a rollback. At run time Python shows both alike, as the refusal's `__context__`. They differ
in the code that follows: on the right, every path ends in a raise.
"""

import dis
from functools import lru_cache
from types import CodeType, GeneratorType

_RAISES = ("RERAISE", "RAISE_VARARGS")
_ALWAYS_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


def interrupted_exception(signal: BaseException) -> Exception | None:
    """The exception that would have left the body, had `signal` not been thrown into it."""
    traces, trace = [], signal.__traceback__
    while trace is not None:
        traces.append(trace)
        trace = trace.tb_next
    frames = [trace.tb_frame for trace in traces]

    # One for each handler that the body is in, innermost first. The chain may go on with a step's own exceptions.
    handled: list[BaseException] = []
    link = signal.__context__
    while link is not None and link.__traceback__ and link.__traceback__.tb_frame in frames:
        handled.append(link)
        link = link.__context__

    for trace in traces:
        for depth in _raising_handlers(trace.tb_frame.f_code, trace.tb_lasti):
            if depth < len(handled) and isinstance(exception := handled[depth], Exception):
                return exception
    return None


def in_finally(generator: object) -> bool:
    """Whether a suspended generator, or one that it delegates to, is in a `finally` block."""
    while isinstance(generator, GeneratorType) and generator.gi_frame is not None:
        if _in_finally(generator.gi_code, generator.gi_frame.f_lasti):
            return True
        generator = generator.gi_yieldfrom
    return False


@lru_cache(maxsize=256)
def _in_finally(code: CodeType, offset: int) -> bool:
    """The compiler copies a `finally` block for each way into it, and the copy for an exception ends in a raise."""
    instructions = list(dis.get_instructions(code))
    place = [each for each in instructions if each.offset <= offset][-1].positions
    copies = [each.offset for each in instructions if each.opname == "YIELD_VALUE" and each.positions == place]
    return len(copies) > 1 and any(_raising_handlers(code, copy) for copy in copies)


@lru_cache(maxsize=256)
def _raising_handlers(code: CodeType, offset: int) -> tuple[int, ...]:
    """How many handlers each path from `offset` leaves before it raises. Empty if any path returns."""
    instructions = list(dis.get_instructions(code))
    index_at = {instruction.offset: index for index, instruction in enumerate(instructions)}
    ahead = [(index_at[max(at for at in index_at if at <= offset)], 0)]
    seen, depths = set(), set()
    while ahead:
        index, depth = ahead.pop()
        if index in seen or index == len(instructions):
            continue
        seen.add(index)
        instruction = instructions[index]
        depth += instruction.opname == "POP_EXCEPT"
        if instruction.opname in ("RETURN_VALUE", "RETURN_CONST"):
            return ()
        if instruction.opcode in dis.hasjrel:
            ahead.append((index_at[instruction.argval], depth))
        if instruction.opname in _RAISES:
            depths.add(depth)
        elif instruction.opname not in _ALWAYS_JUMPS:
            ahead.append((index + 1, depth))
    return tuple(sorted(depths))

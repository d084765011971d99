"""Tell an exception that a body is handling from one that is passing through it.

    except TimeoutError:                    finally:
        yield from use_backup()                 yield from unlock()

If the step on the left refuses, that is the saga's answer. If the one on the right does, the exception must go on,
or a crash would turn into a rollback. At run time Python shows both alike, as the refusal's `__context__`. They differ
in the code that follows: on the right, every path ends in a raise.
"""

import dis
from functools import lru_cache
from types import CodeType

_RAISES = ("RERAISE", "RAISE_VARARGS")
_ALWAYS_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


def interrupted_exception(signal: BaseException) -> Exception | None:
    """The exception that would have left the body, had `signal` not been thrown into it."""
    context, trace = signal.__context__, signal.__traceback__
    if not isinstance(context, Exception):
        return None
    while trace is not None:
        if not _can_return(trace.tb_frame.f_code, trace.tb_lasti):
            return context
        trace = trace.tb_next
    return None


@lru_cache(maxsize=256)
def _can_return(code: CodeType, offset: int) -> bool:
    instructions = list(dis.get_instructions(code))
    index_at = {instruction.offset: index for index, instruction in enumerate(instructions)}
    ahead = [index_at[max(at for at in index_at if at <= offset)]]
    seen = set()
    while ahead:
        index = ahead.pop()
        if index in seen or index == len(instructions):
            continue
        seen.add(index)
        instruction = instructions[index]
        if instruction.opname in ("RETURN_VALUE", "RETURN_CONST"):
            return True
        if instruction.opcode in dis.hasjrel:
            ahead.append(index_at[instruction.argval])
        if instruction.opname not in _RAISES + _ALWAYS_JUMPS:
            ahead.append(index + 1)
    return False

"""The orders in which several runs can take turns: all of them when they are few, and the likeliest beyond.

Nearly every race needs only one or two switches at the wrong moment. So the orders with fewest switches come first.
"""

from collections.abc import Iterator, Mapping
from itertools import islice, permutations
from math import factorial, prod
from random import Random

_ALL_UP_TO = 300  # Two runs of five steps have 252 orders.


def interleavings(lengths: Mapping[str, int], switches: int, sample: int, random: Random) -> list[str]:
    """Values for `Plan.turns`, no two alike. `lengths` has the number of steps of each run.

    They are the serial orders; those that break into a run once, or twice if `switches` is 2 or more; lockstep; and
    `sample` at random. With `switches` of 3, they are all that there are, if that is few enough.
    """
    letters = [letter for letter, length in lengths.items() for _ in range(length)]
    found = serial_orders(lengths)
    if switches:
        found += _broken_into(lengths, twice=switches > 1)
        found += ("".join(order) * max(lengths.values()) for order in islice(permutations(lengths), 6))
        found += ("".join(random.sample(letters, len(letters))) for _ in range(sample))
    if switches > 2 and factorial(len(letters)) // prod(map(factorial, lengths.values())) <= _ALL_UP_TO:
        found += _all(dict(lengths))
    distinct: dict[str, str] = {}
    for turns in found:
        distinct.setdefault(_spelled_out(turns, lengths), turns)
    return list(distinct.values())


def serial_orders(lengths: Mapping[str, int]) -> list[str]:
    """A run that is named once goes on to its end, so only those before the last two need their length."""
    orders = islice(permutations(lengths), 24)
    return [order[0] if len(order) < 3 else "".join(each * lengths[each] for each in order) for order in orders]


def _broken_into(lengths: Mapping[str, int], twice: bool) -> Iterator[str]:
    pairs = list(permutations(lengths, 2))
    for one, other in pairs:
        whole = other if len(lengths) == 2 else other * lengths[other] + one
        yield from (one * steps + whole for steps in range(1, lengths[one]))
    for one, other in pairs if twice else ():
        for steps in range(1, lengths[one]):
            yield from (one * steps + other * more + one for more in range(1, lengths[other]))


def _all(left: dict[str, int]) -> Iterator[str]:
    busy = [letter for letter, length in left.items() if length]
    if len(busy) <= 1:
        yield "".join(busy)
        return
    for letter in busy:
        yield from (letter + rest for rest in _all({**left, letter: left[letter] - 1}))


def _spelled_out(turns: str, lengths: Mapping[str, int]) -> str:
    left, taken, wishes = {letter: length for letter, length in lengths.items() if length}, [""], iter(turns)
    while left:
        taken.append(letter := whose_turn(next(wishes, ""), taken[-1], left))
        left[letter] -= 1
        if not left[letter]:
            del left[letter]
    return "".join(taken)


def whose_turn(wished: str, latest: str, running: Mapping[str, object]) -> str:
    """The run that the plan names, or else the one that went last, or else the first that has not ended."""
    return wished if wished in running else latest if latest in running else next(iter(running))

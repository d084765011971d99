"""Sagas with one bug each, by kind. The mended twin of each is the class that it derives from.

The culprits and the words are model-labelled.
"""

from typing import NamedTuple


class Bug(NamedTuple):
    world: type
    culprit: str
    words: str


BUGS = []


def planted(culprit, words):
    def register(world):
        BUGS.append(Bug(world, culprit, words))
        return world

    return register

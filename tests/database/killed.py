"""Kills a delivery before each statement, before the commit and after it, then repeats it, and prints the result."""

import json
import os
import signal
import sys
from itertools import count

from django import conf
from django.db import connections

from saga_result import run
from saga_result._local.machine import Machine
from saga_result.django._transaction import Atomic
from saga_result.sqlalchemy._transaction import SessionTransaction
from tests.database.shops import KINDS


def die_at(point, shop, deliver):
    passed = count(1)

    def reach(*_):
        if next(passed) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    for kind in (Atomic, SessionTransaction):
        kind.commit = lambda self, commit=kind.commit: (reach(), commit(self), reach())
    with shop.watching(reach):
        deliver()


def after_kill(point, shop, before, deliver):
    shop.reset()
    before()
    if conf.settings.configured:
        connections.close_all()
    if (child := os.fork()) == 0:
        try:
            die_at(point, shop, deliver)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    return [shop.stock, shop.states, repr(deliver()), shop.stock]


def main(kind, url):
    Machine.run_id = lambda self: "a" * 32
    shop = KINDS[kind](url)
    cases = {
        "success": (bool, lambda: run(shop.reserve(3))),
        "refusal": (bool, lambda: run(shop.reserve(12))),
        "undo": (lambda: run(shop.reserve(3)), lambda: shop.release_alone(3)),
    }
    print(json.dumps({name: [after_kill(at, shop, *case) for at in range(1, 6)] for name, case in cases.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])

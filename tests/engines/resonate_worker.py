"""A Resonate process: `python -m tests.engines.resonate_worker URL FOLDER ID [PAYEE [DIE_AT]]`.

With no payee it only recovers.
"""

import asyncio
import sys
import uuid
from datetime import timedelta
from pathlib import Path

from resonate.resonate import Resonate

from saga_result import resonate
from tests.engines.payout import Payouts


def connect(url, group=None, **options):
    """In memory with no URL. On resonate-pg, only the workers of one group share their functions."""
    if url is None:
        return Resonate(env={}, **options)
    from resonate_pg import PostgresConnection

    group = group or uuid.uuid4().hex
    return Resonate(network=PostgresConnection(url, group=group, tick=0.05), group=group, env={}, **options)


async def main(url, folder, id, payee=None, die_at=None):
    bank = Payouts(Path(folder, "bank.db"))
    bank.die_at = die_at

    async def pay(ctx, payee):
        return str(await resonate.run_async(ctx, bank.pay(payee)))

    engine = connect(url, id, ttl=timedelta(seconds=2))
    engine.register(pay)
    handle = await engine.get(id) if payee is None else engine.run(id, pay, payee)
    print(await handle.result())
    await engine.stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

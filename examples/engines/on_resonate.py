import asyncio
import uuid

from resonate.context import Context
from resonate.resonate import Resonate

from saga_result import resonate

from engines import Show
from transfer_money import Bank, Entry, Transfer


async def transfer(ctx: Context, order: Transfer) -> Entry:
    return resonate.unwrap_or_fail(await resonate.run_async(ctx, ctx.get_dependency(Bank).transfer(order)))


def run_all(bank: Bank, orders: list[Transfer], show: Show) -> None:
    async def main() -> None:
        engine = Resonate(env={}).with_dependency(bank)  # In memory. Give it a url to use a server.
        engine.register(transfer)
        try:
            for order in orders:
                show(order, await resonate.result_of(engine.run(uuid.uuid4().hex, transfer, order), bank.transfer))
        finally:
            await engine.stop()

    asyncio.run(main())

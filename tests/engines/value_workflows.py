"""A workflow whose classes Temporal's sandbox loads anew, and whose `datetime` and `Path` it replaces with proxies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from typing import TypedDict

from temporalio import workflow

from saga_result import plain_step, temporal


@dataclass(frozen=True)
class Card:
    code: str


@dataclass(frozen=True)
class GoldCard(Card):
    since: date


@dataclass
class Order:
    card: Card
    lines: Sequence[int]
    totals: dict[str, Decimal]
    at: datetime
    receipt: Path


class Upload(TypedDict):
    path: Path
    status: int
    letters: dict[str, int]


Everything = tuple[Order, Card, Upload, Path, datetime]


def everything() -> Everything:
    card, at = GoldCard("a", date(2030, 1, 1)), datetime(2030, 1, 1, tzinfo=UTC)
    order = Order(card, (1, 2), {"z": Decimal("Infinity"), "a": Decimal("1.50")}, at, Path("a"))
    return order, card, {"path": Path("b"), "status": HTTPStatus.OK, "letters": Counter("aab")}, Path("c"), at


@plain_step
def echo(value: Everything) -> Everything:
    return value


@workflow.defn
class Echo:
    @workflow.run
    async def run(self) -> str:
        arrived = (await temporal.run_async(echo(everything()))).unwrap()
        return repr(arrived) if arrived == everything() else "not equal"

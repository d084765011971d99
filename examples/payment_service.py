"""A payment service for the web examples to call. It has what a saga needs of one: idempotency keys and a fence.

uvicorn --app-dir examples payment_service:app --port 8001

The card "declined" gets 402, which says that nothing was charged. The card "flaky" is charged and gets 503 all the
same, as from a gateway that lost the reply. So a 503 says nothing.
"""

from typing import Annotated

from fastapi import FastAPI, Header, HTTPException
from pydantic import BaseModel, PositiveInt


class Charge(BaseModel):
    card: str
    cents: PositiveInt


app = FastAPI()
charges: dict[str, Charge | None] = {}  # By idempotency key. `None` is the fence that a void leaves.


@app.post("/charges", status_code=201)
async def post_charge(charge: Charge, idempotency_key: Annotated[str, Header()]) -> None:
    if charge.card == "declined":
        raise HTTPException(402, "the card was declined")
    if charges.setdefault(idempotency_key, charge) != charge:
        raise HTTPException(409, "that key was voided, or used for another charge")
    if charge.card == "flaky":
        raise HTTPException(503, "try again")


@app.post("/voids", status_code=204)
async def post_void(charge_key: Annotated[str, Header()]) -> None:
    """Refund the charge if it has arrived, and bar it if it has not."""
    charges[charge_key] = None


@app.get("/total")
async def get_total() -> int:
    return sum(charge.cents for charge in charges.values() if charge)

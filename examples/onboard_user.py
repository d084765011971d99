"""Create a user, provision a subscription, send a welcome email: with retries, and a point of no return.

python examples/onboard_user.py
"""

import asyncio
from dataclasses import dataclass, field

from returns.result import Failure, Result, Success

from saga_result import Journal, Retry, Steps, commit, run_async, saga, step, step_info, with_precompensation

PASSING_FAULTS = Retry(on=ConnectionError, attempts=3, initial=0.01)


@dataclass(frozen=True)
class EmailTaken:
    email: str


@dataclass(frozen=True)
class Unavailable: ...


@dataclass
class Services:
    billing_faults: int = 0
    mail_is_down: bool = False
    users: dict[str, str] = field(default_factory=dict)  # Each by the key of the step that made it.
    subscriptions: dict[str, str] = field(default_factory=dict)
    revoked: set[str] = field(default_factory=set)  # Keys that were undone. A request for one may still arrive.
    outbox: set[str] = field(default_factory=set)

    @saga
    def onboard(self, email: str) -> Steps[bool, EmailTaken | Unavailable]:
        """Give whether the welcome was sent. Once the account is open, a lost email is no reason to close it."""
        yield from commit(self.open_account(email)).catch(ConnectionError, lambda _: Unavailable())
        try:
            yield from self.send_welcome(email)
        except ConnectionError:
            return False
        return True

    @saga
    def open_account(self, email: str) -> Steps[None, EmailTaken]:
        yield from with_precompensation(self.create_user(email), self.delete_user(), fenced=True)
        yield from with_precompensation(self.subscribe(email), self.unsubscribe(), fenced=True)

    @step
    async def create_user(self, email: str) -> Result[None, EmailTaken]:
        if step_info().key not in self.users and email in self.users.values():
            return Failure(EmailTaken(email))
        self.put(self.users, email)
        return Success(None)

    @step
    async def delete_user(self) -> None:
        self.revoke(self.users)

    @step
    async def subscribe(self, email: str) -> None:
        if step_info().attempt <= self.billing_faults:
            raise ConnectionError("billing is not answering")
        self.put(self.subscriptions, email)

    @step
    async def unsubscribe(self) -> None:
        self.revoke(self.subscriptions)

    @step
    async def send_welcome(self, email: str) -> None:
        if self.mail_is_down:
            raise ConnectionError("the mail server is not answering")
        self.outbox.add(email)

    def put(self, table: dict[str, str], email: str) -> None:
        if step_info().key not in self.revoked:
            table[step_info().key] = email

    def revoke(self, table: dict[str, str]) -> None:
        key = step_info().action_key or ""
        self.revoked.add(key)
        table.pop(key, None)


async def main() -> None:
    for services in (Services(billing_faults=2), Services(billing_faults=3), Services(mail_is_down=True)):
        journal = Journal()
        result = await run_async(services.onboard("new@example.com"), retry=PASSING_FAULTS, observers=[journal])
        print(f"{journal}\n{result}\nusers: {len(services.users)}, subscriptions: {len(services.subscriptions)}\n")


if __name__ == "__main__":
    asyncio.run(main())

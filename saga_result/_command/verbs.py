"""The command's arguments, and what each verb does."""

import asyncio
import json
import logging
import os
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

import click

from saga_result import OperatorError
from saga_result._command import tables
from saga_result._engine import Decisions, StuckSaga, Verb, drive, printable

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])


class Target(NamedTuple):
    temporal: str | None
    dbos: str | None

    def run(self, work: Callable[[Decisions], Awaitable[T]]) -> T:
        connect, run = self._engine()

        async def connected() -> T:
            async with connect as decisions:
                return await work(decisions)

        try:
            result: T = run(connected())
        except OperatorError as error:
            raise click.ClickException(str(error)) from None
        return result

    def _engine(self) -> tuple[AbstractAsyncContextManager[Decisions], Callable[[Coroutine[Any, Any, Any]], Any]]:
        temporal, dbos = self
        if temporal is None and dbos is None:
            temporal, dbos = os.environ.get("TEMPORAL_ADDRESS"), os.environ.get("DBOS_SYSTEM_DATABASE_URL")
        try:
            if temporal and not dbos:
                from saga_result.temporal._namespace import connect as to_temporal

                return to_temporal(temporal), asyncio.run
            if dbos and not temporal:
                from saga_result.dbos._connect import connect as to_dbos

                logging.getLogger("dbos").addFilter(lambda _: False)  # What matters of it is in our own one line.
                return to_dbos(dbos), drive
        except ModuleNotFoundError as missing:
            extra = "temporal" if temporal else "dbos"
            raise click.ClickException(f"{missing.name} is not installed: install saga_result[{extra}]") from None
        raise click.UsageError("name one engine before the verb: --temporal ADDRESS or --dbos URL")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option("--temporal", metavar="ADDRESS", help="A Temporal server, as host:port. Default: $TEMPORAL_ADDRESS.")
@click.option("--dbos", metavar="URL", help="A DBOS system database. Default: $DBOS_SYSTEM_DATABASE_URL.")
@click.pass_context
def command(context: click.Context, temporal: str | None, dbos: str | None) -> None:
    """Find the sagas that are stuck half done, and finish them or roll them back.

    \b
    1. `list` them, and `show ID` for one. ID is the workflow's id.
    2. A step that is IN DOUBT may have taken effect. Ask its service whether it saw that step's key.
    3. Decide:
         the service is back, and the saga should go on     retry ID           (safe either way)
         the step did land, or you did it by hand           resolve ID KEY
         it did NOT land, and the saga should be undone     rollback ID
         all of it was settled elsewhere                    dismiss ID

    A verb exits with 0 once its decision is stored, and a worker then carries it out. If the saga is stuck again, it
    comes back on the list. Temporal's namespace, TLS and API key come from its usual variables, such as
    $TEMPORAL_NAMESPACE, or its configuration file.
    """
    context.obj = Target(temporal, dbos)


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@command.command("list")
@as_json
@click.pass_obj
def list_(target: Target, as_json: bool) -> None:
    """List the stuck sagas, the oldest first."""
    sagas = target.run(Decisions.stuck)
    click.echo(tables.as_json(sagas) if as_json else tables.overview(sagas))


@command.command()
@click.argument("id")
@as_json
@click.pass_obj
def show(target: Target, id: str, as_json: bool) -> None:
    """Show one, with its keys, its timeline and the open decisions."""
    saga = target.run(lambda decisions: decisions.show(id))
    click.echo(tables.as_json(saga) if as_json else tables.details(saga))


class Filters(NamedTuple):
    name: str | None
    error: str | None
    older_than: float | None

    def take(self, saga: StuckSaga) -> bool:
        age = (datetime.now(UTC) - saga.since).total_seconds()
        return (
            self.name in (None, saga.name)
            and self.error in (None, saga.error)
            and (not self.older_than or age >= self.older_than)
        )


def one_or_all(function: F) -> F:
    positive = click.FloatRange(0, min_open=True)
    for option in (
        click.option("--rate", type=positive, default=5, show_default=True, help="With --all: decisions a second."),
        click.option("--older-than", type=positive, metavar="SECONDS", help="With --all: only if stuck this long."),
        click.option("--error", metavar="TYPE", help="With --all: only those whose error has this type."),
        click.option("--name", metavar="SAGA", help="With --all: only the sagas of this name."),
        click.option("--all", "every", is_flag=True, help="Every stuck saga for which this decision is open."),
        click.argument("id", required=False),
    ):
        function = option(function)
    return function


@command.command()
@one_or_all
@click.pass_obj
def retry(target: Target, /, id: str | None, every: bool, rate: float, **filters: Any) -> None:
    """Try the failed step or undo again, and go on.

    It has the same key as before, so a service that saw it once does not act twice. A saga that was unwinding goes on
    unwinding. An undo that was refused gets a new key.

    Unless the saga is parked, DBOS drops the messages that its workflow has not read. Send those again afterwards.
    """
    _decide(target, "retry", id, every, Filters(**filters), rate)


@command.command()
@one_or_all
@click.option("--running", is_flag=True, help="Only stop a running saga: refuse if it has got stuck meanwhile.")
@click.pass_obj
def rollback(target: Target, /, id: str | None, every: bool, running: bool, rate: float, **filters: Any) -> None:
    """Undo what stands. What is in doubt must NOT have landed.

    That is your word, and nothing checks it: ask the service first, by the key that `show` gives. But a step in doubt
    that has an undo under "Stands" may have landed: that undo runs, so do not reverse the step by hand as well.

    A saga that is still running stops at its next step or wait, and unwinds.
    """
    if running and id is None:
        raise click.UsageError("--running needs one ID")
    _decide(target, "rollback", id, every, Filters(**filters), rate, running)


@command.command()
@click.argument("id")
@click.argument("key")
@click.option("--value", metavar="JSON", default="null", help="What the step would have returned, if anything.")
@click.pass_obj
def resolve(target: Target, id: str, key: str, value: str) -> None:
    """Record that a step or undo did land, and go on.

    KEY is one that `show` gives: of a step that is in doubt or has failed, or of an undo that you did by hand. The
    value is plain JSON, such as --value '{"id": "tr_1", "cents": 500}', and must fit the step's return type.
    """
    try:
        given = json.loads(value)
    except ValueError as error:
        raise click.ClickException(f"""--value is not JSON ({error}): a string needs quotes, as in '"abc"'""") from None
    target.run(lambda decisions: decisions.decide("resolve", id, key, given))
    _confirm("resolve", id)


@command.command()
@click.argument("id")
@click.pass_obj
def dismiss(target: Target, id: str) -> None:
    """Take a saga off the list, and run nothing. It cannot be reopened."""
    target.run(lambda decisions: decisions.decide("dismiss", id))
    _confirm("dismiss", id)


def _decide(
    target: Target, verb: Verb, id: str | None, every: bool, filters: Filters, rate: float, running: bool = False
) -> None:
    if every == (id is not None) or (any(each is not None for each in filters) and not every):
        raise click.UsageError("give one ID, or --all with any filters")
    if id is not None:
        target.run(lambda decisions: decisions.decide(verb, id, only="running" if running else None))
        _confirm(verb, id)
    elif not target.run(partial(_decide_all, verb, filters, rate)):
        sys.exit(1)


async def _decide_all(verb: Verb, filters: Filters, rate: float, decisions: Decisions) -> bool:
    """Say whether every decision was stored."""
    ids = list(dict.fromkeys(saga.id for saga in await decisions.stuck() if filters.take(saga)))
    refused, next_at = 0, time.monotonic()
    for number, id in enumerate(ids, 1):
        time.sleep(max(0, next_at - time.monotonic()))  # Nothing else is running, so there is nothing to block.
        next_at = time.monotonic() + 1 / rate
        try:
            await decisions.decide(verb, id, only="stuck")
            click.echo(f"[{number}/{len(ids)}] {printable(id)}: {verb} is stored")
        except OperatorError as error:
            refused += 1
            click.echo(f"[{number}/{len(ids)}] {error}", err=True)
    click.echo(f"{len(ids) - refused:,} stored, {refused:,} refused.")
    return not refused


def _confirm(verb: Verb, id: str) -> None:
    click.echo(f"{printable(id)}: {verb} is stored")

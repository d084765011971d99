"""A short `make chaos` on each engine, and that its audit sees money go wrong."""

import asyncio

import pytest

from benchmarks.chaos import storm
from benchmarks.chaos.bank import Bank, Payout
from tests.conftest import POSTGRES_URL


@pytest.mark.parametrize("engine", storm.ENGINES)
def test_a_storm_leaves_every_balance_exact_and_nothing_listed(engine):
    if engine == "dbos-postgres" and not POSTGRES_URL:
        pytest.skip("set SAGA_POSTGRES_URL")
    report = asyncio.run(storm.run(engine, payouts=20, seconds=7, seed=1))
    assert not report.problems, "\n\n".join(report.problems)
    assert report.balances == report.expected
    assert report.tally["kill -9"] and report.tally["outage"]
    assert report.tally.keys() & {"retry", "roll_back", "resolve", "dismiss"}


@pytest.mark.parametrize(
    ("postings", "complaint"),
    [
        ("a+debit b+debit", "done twice"),
        ("a+debit b-debit c-debit", "undone twice"),
        ("a+debit b+fee c-debit d+pay", "paid against an effect that was undone"),
        ("a+debit b+fee c+pay d-fee", "undone though the payee was paid"),
        ("a+debit a+screen", "another step's key"),
        ("a+debit a+debit b+fee c+pay d-pay e-fee f-debit", None),
    ],
)
def test_the_bank_audits_each_posting(tmp_path, postings, complaint):
    bank, payout = Bank(tmp_path / "bank"), Payout("p", "ann", "dee", 5, parks=False, branches=False, variant=False)
    bank.open([payout])
    for key, sign, *leg in postings.split():
        bank.post(key, payout, "".join(leg), int(f"{sign}1"))
    complaints = [text.rpartition(": ")[2] for (text,) in bank.sql("SELECT text FROM log WHERE wrong")]
    assert complaints == ([complaint] if complaint else [])

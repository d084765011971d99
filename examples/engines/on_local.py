from saga_result import run

from engines import Show
from transfer_money import Bank, Transfer


def run_all(bank: Bank, orders: list[Transfer], show: Show) -> None:
    for order in orders:
        show(order, run(bank.transfer(order)))

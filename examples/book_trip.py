"""Book a hotel, a flight and an excursion. Each undo is registered before its booking, because a reply can be lost.

python examples/book_trip.py
"""

from dataclasses import dataclass, field

from returns.result import Failure, Result, Success

from saga_result import Journal, Saga, Steps, run, saga, step, step_info, with_precompensation


@dataclass(frozen=True)
class SoldOut:
    what: str


@dataclass(frozen=True)
class NoReply:
    what: str


@dataclass
class Agency:
    loses_reply_for: str | None = None
    bookings: dict[str, str] = field(default_factory=dict)
    cancelled: set[str] = field(default_factory=set)

    @saga
    def book_trip(self, city: str) -> Steps[list[str], SoldOut | NoReply]:
        hotel = yield from self.secure(f"hotel in {city}")
        flight = yield from self.secure(f"flight to {city}")
        excursion = yield from self.secure(f"excursion in {city}")
        return [hotel, flight, excursion]

    def secure(self, what: str) -> Saga[str, SoldOut | NoReply]:
        booking = with_precompensation(self.book(what), self.cancel(), fenced=True)
        return booking.catch(TimeoutError, lambda _: NoReply(what))

    @step
    def book(self, what: str) -> Result[str, SoldOut]:
        if "Atlantis" in what or step_info().key in self.cancelled:
            return Failure(SoldOut(what))
        self.bookings[step_info().key] = what
        if what == self.loses_reply_for:
            raise TimeoutError("the booking was made, but its reply never came")
        return Success(what)

    @step
    def cancel(self) -> None:
        # There may be no booking reference, and no booking. The key that it was asked for under is always known.
        key = step_info().action_key or ""
        self.cancelled.add(key)  # The request may still be on its way, and must then book nothing.
        self.bookings.pop(key, None)


def main() -> None:
    for agency in (Agency(), Agency(loses_reply_for="flight to Lisbon")):
        journal = Journal()
        result = run(agency.book_trip("Lisbon"), observers=[journal])
        print(f"{journal}\n{result}\nbooked: {list(agency.bookings.values())}\n")


if __name__ == "__main__":
    main()

"""Assertions on a `Journal`."""

from saga_result._journal.journal import Journal
from saga_result._model.events import State
from saga_result._model.misuse import described
from saga_result._model.text import printable
from saga_result.testing._trying.menu import StepKey, name_of_key, step_or_name


def assert_undone(journal: Journal, /, *undos: StepKey) -> None:
    """Assert that just these steps of undos succeeded, in this order, and that no undo is left pending.

    Args:
        journal: The observer of a run that has ended.
        *undos: Each is a step or its name. With none, assert that nothing was undone.

    Raises:
        AssertionError: It was otherwise. The message has the run's timeline.
        ValueError: The journal has seen no run to its end.

    Examples:
        >>> from saga_result import fail, plain_step, run, succeed, with_compensation
        >>> release, refund = plain_step(str, name="release"), plain_step(str, name="refund")
        >>> held = with_compensation(succeed("hold"), release)
        >>> paid = held.bind(lambda _: with_compensation(succeed("card"), refund))
        >>> journal = Journal()
        >>> _ = run(paid.bind(lambda _: fail("no courier")), observers=[journal])
        >>> assert_undone(journal, refund, release)
    """
    __tracebackhide__ = True
    if not isinstance(journal, Journal):
        raise TypeError(f"assert_undone needs a Journal, got {described(journal)}")
    if journal._ended is None:
        raise ValueError("this Journal has seen no run to its end: pass it as run(saga, observers=[journal])")
    expected = [name_of_key(step_or_name(undo)) for undo in undos]
    found = [event.step for event in journal.events if event.state is State.UNDONE]
    if found != expected:
        wanted, ran = (printable(", ".join(names)) or "none" for names in (expected, found))
        raise AssertionError(f"expected the undos: {wanted}\nbut those that succeeded were: {ran}\n\n{journal}")
    if journal.pending:
        raise AssertionError(f"some undos are still pending\n\n{journal}")

"""How users' names and errors appear in logs, timelines and diagrams."""

from collections import Counter
from collections.abc import Iterable


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot forge a log line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def type_name(thing: object) -> str:
    """All that is ever logged of an error or a value."""
    return printable(type(thing).__name__)


def listing(names: Iterable[str]) -> str:
    """Join names, folding repeats, so that a million turns of a loop make one short line."""
    counted = Counter(names).items()
    return ", ".join(printable(name) + (f" x{count}" if count > 1 else "") for name, count in counted) or "none"


def mermaid_label(text: str) -> str:
    """Write all punctuation as entities, which Mermaid reads as neither syntax, HTML nor Markdown."""
    label = "".join(char if char.isalnum() or char == " " else f"#{ord(char)};" for char in printable(text))
    return label.replace("direction ", "direction#32;")  # It takes "direction LR" for a statement, even in quotes.

"""`Graph`: branches that depend on each other."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, Protocol, TypeVar, overload

from saga_result._model import checks
from saga_result._model.misuse import claim, described
from saga_result._model.parallel import group_of
from saga_result._model.saga import Branch, Saga
from saga_result._model.text import mermaid_label

T = TypeVar("T")
E = TypeVar("E")
T_co = TypeVar("T_co", covariant=True)
T_contra = TypeVar("T_contra", contravariant=True)
E_co = TypeVar("E_co", covariant=True)
T1 = TypeVar("T1")
T2 = TypeVar("T2")
T3 = TypeVar("T3")
T4 = TypeVar("T4")
T5 = TypeVar("T5")
T6 = TypeVar("T6")


class Node(Generic[T_co]):
    """A handle on one node of a `Graph`, and on the value that it will give."""

    __slots__ = ("_branches", "_index")

    def __init__(self, branches: list[Branch], index: int) -> None:
        self._branches = branches
        self._index = index

    def __repr__(self) -> str:
        return f"<Node {self._branches[self._index].name!r}>"


After = Iterable[Node[object]]


class _Gather(Protocol[T_contra, T_co, E_co]):
    def __call__(self, *values: T_contra) -> Saga[T_co, E_co]: ...


class Graph(Generic[E]):
    """Builds a saga whose nodes each start as soon as what they need is done. `E` is what any node may fail with.

    `name` is what logs, journals and spans call it.

    >>> from saga_result import run, succeed
    >>> graph = Graph[str]("quote")
    >>> price, tax = graph.add("price", succeed(10)), graph.add("tax", succeed(2))
    >>> total = graph.add("total", lambda price, tax: succeed(price + tax), price, tax)
    >>> run(graph.build(total))
    <Success: 12>
    """

    def __init__(self, name: str = "graph") -> None:
        self._name = checks.name("a graph's name", name)
        self._branches: list[Branch] = []
        self._names: set[str] = set()

    @overload
    def add(self, name: str, make: Saga[T, E] | Callable[[], Saga[T, E]], /, *, after: After = ()) -> Node[T]: ...
    @overload
    def add(self, name: str, make: Callable[[T1], Saga[T, E]], n1: Node[T1], /, *, after: After = ()) -> Node[T]: ...
    @overload
    def add(
        self, name: str, make: Callable[[T1, T2], Saga[T, E]], n1: Node[T1], n2: Node[T2], /, *, after: After = ()
    ) -> Node[T]: ...
    @overload
    def add(
        self,
        name: str,
        make: Callable[[T1, T2, T3], Saga[T, E]],
        n1: Node[T1],
        n2: Node[T2],
        n3: Node[T3],
        /,
        *,
        after: After = (),
    ) -> Node[T]: ...
    @overload
    def add(
        self,
        name: str,
        make: Callable[[T1, T2, T3, T4], Saga[T, E]],
        n1: Node[T1],
        n2: Node[T2],
        n3: Node[T3],
        n4: Node[T4],
        /,
        *,
        after: After = (),
    ) -> Node[T]: ...
    @overload
    def add(
        self,
        name: str,
        make: Callable[[T1, T2, T3, T4, T5], Saga[T, E]],
        n1: Node[T1],
        n2: Node[T2],
        n3: Node[T3],
        n4: Node[T4],
        n5: Node[T5],
        /,
        *,
        after: After = (),
    ) -> Node[T]: ...
    @overload
    def add(
        self,
        name: str,
        make: Callable[[T1, T2, T3, T4, T5, T6], Saga[T, E]],
        n1: Node[T1],
        n2: Node[T2],
        n3: Node[T3],
        n4: Node[T4],
        n5: Node[T5],
        n6: Node[T6],
        /,
        *,
        after: After = (),
    ) -> Node[T]: ...
    @overload  # Seven or more: if a lambda fitted this and one above as well, mypy would infer `Any`.
    def add(
        self,
        name: str,
        make: _Gather[T1, T, E],
        n1: Node[T1],
        n2: Node[T1],
        n3: Node[T1],
        n4: Node[T1],
        n5: Node[T1],
        n6: Node[T1],
        n7: Node[T1],
        /,
        *inputs: Node[T1],
        after: After = (),
    ) -> Node[T]: ...
    def add(self, name: str, make: Any, /, *inputs: Node[Any], after: After = ()) -> Node[Any]:
        """Add a saga, or a function from the values of `inputs` to a saga. It also waits for the nodes in `after`."""
        if inputs and not callable(make):
            raise TypeError(f"the node {name!r} has inputs, so it needs a function of them, got {described(make)}")
        if not callable(make):
            claim(make, f"the node {name!r} must be a saga, or a function that gives one")
        if checks.name("a node's name", name) in self._names:
            raise ValueError(f"this graph already has a node named {name!r}")
        indices = tuple(map(self._index, inputs))
        needs = tuple(dict.fromkeys((*indices, *map(self._index, after))))
        self._names.add(name)
        self._branches.append(Branch(name, make, indices, needs))
        return Node(self._branches, len(self._branches) - 1)

    def build(self, result: Node[T], *, limit: int | None = None) -> Saga[T, E]:
        """A saga that runs all the nodes added so far, at most `limit` at a time, and gives the value of `result`."""
        return group_of(self._name, tuple(self._branches), limit, self._index(result))

    def to_mermaid(self) -> str:
        """Draw the graph as a Mermaid flowchart. An edge that carries no value is dotted."""
        lines = ["flowchart TD"]
        for index, branch in enumerate(self._branches):
            inputs = set(branch.inputs)
            lines.append(f'    n{index}["{mermaid_label(branch.name)}"]')
            lines += (f"    n{need} {'-->' if need in inputs else '-.->'} n{index}" for need in branch.needs)
        return "\n".join(lines)

    def _index(self, node: Node[object]) -> int:
        if not isinstance(node, Node):
            raise TypeError(f"expected a Node that Graph.add gave, got {described(node)}")
        if node._branches is not self._branches:
            raise ValueError(f"{node!r} belongs to another graph")
        return node._index

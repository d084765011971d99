"""`Graph`: branches that depend on each other."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, Protocol, TypeVar, overload

from saga_result._model import checks
from saga_result._model.misuse import described, not_a_saga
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
    """A handle on one node of a `Graph`, and on the value that it will give. `Graph.add` makes it."""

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
    """Builds a saga whose nodes each start as soon as what they need is done.

    Write `Graph[E]()`, where `E` is the union of the errors that the nodes may refuse with.

    Args:
        name: What logs, journals and spans call it.

    Examples:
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
        """Add a node.

        Args:
            name: A name that no other node of this graph has.
            make: A saga, or a function from the values of `inputs` to a saga.
            *inputs: The nodes whose values `make` takes.
            after: More nodes to wait for, whose values it does not take.

        Returns:
            A handle to give to later nodes, or to `build`.

        Raises:
            TypeError: `make` is neither a saga nor a function, or is a saga and has inputs.
            ValueError: The name is taken, or a node belongs to another graph.
        """
        if not callable(make):
            if inputs:
                raise TypeError(f"the node {name!r} has inputs, so it needs a function of them, got {described(make)}")
            if not isinstance(make, Saga):
                raise not_a_saga(f"the node {name!r} must be a saga, or a function that gives one", make)
            make._use()
        if checks.name("a node's name", name) in self._names:
            raise ValueError(f"this graph already has a node named {name!r}")
        indices = [self._index(node) for node in (*inputs, *after)]
        self._names.add(name)
        self._branches.append(Branch(name, make, tuple(indices[: len(inputs)]), tuple(dict.fromkeys(indices))))
        return Node(self._branches, len(self._branches) - 1)

    def build(self, result: Node[T], *, limit: int | None = None) -> Saga[T, E]:
        """Make a saga that runs all the nodes added so far.

        Args:
            result: The node whose value the saga gives.
            limit: The most nodes that run at a time. None is no limit.

        Returns:
            The saga. Nodes that are added later do not change it.

        Raises:
            ValueError: `result` belongs to another graph, or `limit` is less than 1.
        """
        return group_of(self._name, tuple(self._branches), limit, self._index(result))

    def to_mermaid(self) -> str:
        """Draw the graph.

        Returns:
            The text of a Mermaid flowchart. An edge that carries no value is dotted.
        """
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

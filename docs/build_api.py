"""Write `api.md` from the public names' signatures and docstrings: `make api`. It reads the source, and runs none."""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = ["", ".pointfree", ".testing", ".sqlalchemy", ".django", ".otel", ".dbos", ".temporal", ".resonate"]
Function = ast.FunctionDef | ast.AsyncFunctionDef


def parsed(module: str) -> list[ast.stmt]:
    path = ROOT / module.replace(".", "/")
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()).body


def assigned(node: ast.stmt) -> str | None:
    return ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else None


def definitions(body: list[ast.stmt], name: str) -> list[ast.stmt]:
    """The statements that define a name: its overloads, if it has any, and then itself."""
    for node in body:
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return definitions(parsed(node.module), name)
    return [node for node in body if name in (getattr(node, "name", None), assigned(node))]


def signature(function: Function) -> str:
    prefix = "async " if isinstance(function, ast.AsyncFunctionDef) else ""
    return f"{prefix}def {function.name}({ast.unparse(function.args)}) -> {ast.unparse(function.returns)}"


def entry(title: str, nodes: list[ast.stmt], level: int) -> Iterator[str]:
    last = nodes[-1]
    if isinstance(last, Function):
        overloads = nodes[:-1] or nodes
        lines = [signature(each) for each in overloads[:2]]
        lines += [f"# and {len(overloads) - 2} more overloads"] if len(overloads) > 2 else []
    elif isinstance(last, ast.ClassDef):
        lines = [f"class {last.name}:"]
        for node in last.body:
            if isinstance(node, Function) and node.name == "__init__":
                lines.append(f"    {signature(node)}")
            elif isinstance(node, ast.AnnAssign | ast.Assign) and not ast.unparse(node).startswith("_"):
                lines.append(f"    {ast.unparse(node)}")
    else:
        lines = [ast.unparse(last)]
    yield f"{'#' * level} `{title}`"
    yield "```text\n" + "\n".join(lines).removesuffix(":") + "\n```"
    if isinstance(last, ast.Assign):
        return
    text = inspect.cleandoc(ast.get_docstring(last) or "")
    yield re.sub(r"(?ms)^>>> .*?(?=\n\n|\Z)", lambda example: f"```pycon\n{example[0]}\n```", text)
    if isinstance(last, ast.ClassDef):
        methods = [node.name for node in last.body if isinstance(node, Function) and ast.get_docstring(node)]
        for name in (name for name in methods if not name.startswith("_")):
            yield from entry(f"{title}.{name}", definitions(last.body, name), level + 1)


def reference() -> str:
    parts = ["# API reference", "This page is made from the docstrings by `make api`."]
    for module in (f"saga_result{suffix}" for suffix in MODULES):
        body = parsed(module)
        parts.append(f"## `{module}`")
        for name in ast.literal_eval(next(node.value for node in body if assigned(node) == "__all__")):
            parts += entry(name, definitions(body, name), 3)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    (ROOT / "docs" / "api.md").write_text(reference())

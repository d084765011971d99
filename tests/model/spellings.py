"""A generated body as Python source, in any of the spellings that mean the same.

The model never sees a spelling, so the library must give one result for them all.
"""

from tests.model import programs as p


def returns(statements):
    """Whether there is a `return` among the statements, at any depth."""
    return any(
        isinstance(each, p.Return) or (isinstance(each, p.Try) and returns(each.block + each.handler + each.cleanup))
        for each in statements
    )


def indented(lines):
    return [f"    {line}" for line in lines or ["pass"]]


class Speller:
    """`pick` chooses one of its arguments, and the first is the plainest. The source needs `parts` and `build`."""

    def __init__(self, pick):
        self.pick = pick
        self.parts = [None]  # Never empty, so that `if parts` always holds.

    def part(self, thing):
        self.parts.append(thing)
        return f"parts[{len(self.parts) - 1}]"

    def source(self, statements):
        lines = [*self.block(statements, in_helper=False), "return value", "yield"]
        return "\n".join(["def body(value):", *indented(lines)])

    def block(self, statements, in_helper):
        if statements and self.pick(False, False, False, True):
            return self.helper(statements, in_helper)
        return self.inline(statements, in_helper)

    def inline(self, statements, in_helper):
        return [line for statement in statements for line in self.statement(statement, in_helper)]

    def helper(self, statements, in_helper):
        """The statements in a plain generator. It gives a tuple of one value if the body is to return."""
        lines = ["nonlocal value", *self.inline(statements, in_helper=True), "return ()", "yield"]
        call = ["yield from helper()"]
        if returns(statements):
            call = ["if answer := (yield from helper()):", "    return answer" if in_helper else "    return answer[0]"]
        return ["def helper():", *indented(lines), *call]

    def surely(self, line):
        return [self.pick(line, f"if parts: {line}")]

    def statement(self, statement, in_helper):
        match statement:
            case p.Return():
                return self.surely("return (value,)" if in_helper else "return value")
            case p.Raise(name, kind):
                return self.surely(f"raise {self.part(kind)}({name!r})")
            case p.Try():
                return self.with_cleanup(statement, in_helper)
        built = f"build({self.part(statement)}, value)"
        return self.pick([f"value = yield from {built}"], [f"work = {built}", "value = yield from work"])

    def with_cleanup(self, node, in_helper):
        def cleanup():
            return indented(self.block(node.cleanup, in_helper))

        lines = self.with_handler(node, in_helper)
        if not node.cleanup and self.pick(True, False):
            return lines
        if not returns(node.block + node.handler) and self.pick(False, True):
            failing = ["except BaseException:", *cleanup(), *indented(self.surely("raise"))]
            return ["try:", *indented(lines), *failing, "else:", *cleanup()]
        if node.kind != () and self.pick(True, False):
            return [*lines, "finally:", *cleanup()]
        return ["try:", *indented(lines), "finally:", *cleanup()]

    def with_handler(self, node, in_helper):
        block = self.block(node.block, in_helper)
        if node.kind == ():
            return block
        kind, handler = self.part(node.kind), self.block(node.handler, in_helper)
        error = f"error{len(self.parts)}_{len(handler)}"  # Not the name of any handler inside this one.
        clause = self.pick(f"except {kind}:", f"except {kind} as {error}:")
        if node.reraises:
            handler += self.surely(self.pick("raise", f"raise {error}" if error in clause else "raise"))
        elif node.kind is Exception and not returns(node.handler):
            clause = self.pick(clause, "except* Exception:")
        return ["try:", *indented(block), clause, *indented(handler)]

"""A Griffe extension for functions whose types are in their overloads."""

from griffe import Extension


class HideImplementationTypes(Extension):
    """The `Any` of an implementation is not what a caller's checker sees, so the reference leaves it out."""

    def on_function(self, *, func, **_):
        if not func.overloads:
            return
        first = func.overloads[0].returns
        func.returns = getattr(first, "left", first)  # `Saga` of `Saga[T, E]`, since each overload fills it in anew.
        for parameter in func.parameters:
            if "Any" in str(parameter.annotation):
                parameter.annotation = None

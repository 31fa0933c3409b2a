"""An ONNX graph under construction, whose sizes may be expressions in the input's length."""

import ast
import functools
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Literal, Var
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from lscnet_jax.exporting.program import LENGTH

INPUT = "waveform"
_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}
Size = object
"""A whole number, or one of JAX's symbolic sizes, whose type is private."""


def shape_of(atom: Var | Literal) -> tuple[Size, ...]:
    return cast(ShapedArray, atom.aval).shape


def dtype_of(atom: Var | Literal) -> np.dtype:
    return cast(ShapedArray, atom.aval).dtype


class Graph:
    """Each method adds nodes and returns the name of their result."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._sizes: dict[str, str] = {}

    def node(self, operator: str, *inputs: str, **attributes: int | Sequence[int]) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, inputs, [name], name, **cast(dict, attributes))
        )
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sizes(self, values: Iterable[Size]) -> str:
        """A vector of whole numbers and JAX's symbolic sizes."""
        values = list(values)
        if all(isinstance(value, int | np.integer) for value in values):
            return self.constant(np.array(values, np.int64))
        terms = (ast.parse(str(value).replace("^", "**"), mode="eval").body for value in values)
        return self.node("Concat", *map(self._size, terms), axis=0)

    def _size(self, term: ast.expr) -> str:
        if (text := ast.unparse(term)) not in self._sizes:
            self._sizes[text] = self._evaluate(term)
        return self._sizes[text]

    def _evaluate(self, term: ast.expr) -> str:
        match term:
            case ast.Constant(value):
                return self.constant(np.array([value], np.int64))
            case ast.Name(name) if name == LENGTH:
                return self.node("Shape", INPUT)
            case ast.UnaryOp(ast.USub(), operand):
                return self.node("Neg", self._size(operand))
            case ast.BinOp(left, operator, right):
                return self.node(_OPERATORS[type(operator)], self._size(left), self._size(right))
            case ast.Call(ast.Name("floordiv"), operands):
                a, b = map(self._size, operands)  # ONNX's division rounds toward zero.
                return self.node("Div", self.node("Sub", a, self.node("Mod", a, b)), b)
            case ast.Call(ast.Name("mod" | "max" | "min" as name), operands):
                return functools.reduce(
                    functools.partial(self.node, name.capitalize()), map(self._size, operands)
                )
        raise NotImplementedError(f"the size {ast.unparse(term)}")

"""Writing a kernel. Arithmetic on these objects computes nothing: it adds LLVM instructions."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from llvmlite import ir

INTEGER, FLOAT, POINTER = ir.IntType(64), ir.FloatType(), ir.PointerType()
_MAY_FUSE = ("contract",)  # A product and a sum, into one instruction.


class _Value:
    def __init__(self, code: Code, value: Any) -> None:
        self.code, self.builder, self.value = code, code.builder, value

    def _with(self, value: Any) -> Self:
        return type(self)(self.code, value)


class Integer(_Value):
    """An index or a size. Operands may be Python's integers too."""

    def _and(self, operation: str, other: Integer | int) -> Self:
        return self._with(getattr(self.builder, operation)(self.value, _integer(other)))

    def __add__(self, other: Integer | int) -> Self:
        return self._and("add", other)

    def __sub__(self, other: Integer | int) -> Self:
        return self._and("sub", other)

    def __mul__(self, other: Integer | int) -> Self:
        return self._and("mul", other)

    def __floordiv__(self, other: Integer | int) -> Self:
        return self._and("udiv", other)

    def __mod__(self, other: Integer | int) -> Self:
        return self._and("urem", other)

    def is_within(self, size: Integer | int) -> Condition:
        """Whether 0 <= self < size."""
        return Condition(self.code, self.builder.icmp_unsigned("<", self.value, _integer(size)))

    def at_most(self, limit: Integer | int) -> Self:
        return self.is_within(limit).pick(self, self._with(_integer(limit)))


def _integer(number: Integer | int) -> Any:
    return number.value if isinstance(number, Integer) else ir.Constant(INTEGER, number)


class Condition(_Value):
    """One truth value, or one for each lane."""

    def __and__(self, other: Condition) -> Self:
        return self._with(self.builder.and_(self.value, other.value))

    def pick[Value: _Value](self, if_so: Value, if_not: Value) -> Value:
        return if_so._with(self.builder.select(self.value, if_so.value, if_not.value))


class Vector(_Value):
    """Operands may be Python's floats too, which fill every lane."""

    def _and(self, operation: str, other: Vector | float) -> Self:
        emit = getattr(self.builder, operation)
        return self._with(emit(self.value, self.code.vector(other).value, flags=_MAY_FUSE))

    def __add__(self, other: Vector | float) -> Self:
        return self._and("fadd", other)

    def __sub__(self, other: Vector | float) -> Self:
        return self._and("fsub", other)

    def __mul__(self, other: Vector | float) -> Self:
        return self._and("fmul", other)

    def __gt__(self, other: Vector) -> Condition:
        return Condition(self.code, self.builder.fcmp_ordered(">", self.value, other.value))

    def at_least(self, other: Vector | float) -> Vector:
        """A NaN in this vector comes through."""
        other = self.code.vector(other)
        return (other > self).pick(other, self)

    def at_most(self, other: Vector | float) -> Vector:
        other = self.code.vector(other)
        return (self > other).pick(other, self)


class Pointer(_Value):
    """To floats. `pointer[i]` is the vector that begins i floats further on."""

    def __add__(self, floats: Integer | int) -> Self:
        if isinstance(floats, int) and not floats:
            return self
        return self._with(self.builder.gep(self.value, [_integer(floats)], source_etype=FLOAT))

    def __getitem__(self, floats: Integer | int) -> Vector:
        return Vector(
            self.code, self.builder.load((self + floats).value, typ=self.code.kind, align=4)
        )

    def __setitem__(self, floats: Integer | int, vector: Vector | float) -> None:
        self.builder.store(self.code.vector(vector).value, (self + floats).value, align=4)

    def spread(self) -> Vector:
        """The first float, in every lane."""
        builder, blank = self.builder, ir.Constant(self.code.kind, ir.Undefined)
        number = builder.load(self.value, typ=FLOAT)
        first = builder.insert_element(blank, number, ir.Constant(ir.IntType(32), 0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), self.code.lanes), None)
        return Vector(self.code, builder.shuffle_vector(first, blank, zeros))


class Buffer(NamedTuple):
    """An array of float32, in row-major order."""

    data: Pointer
    shape: tuple[Integer, ...]

    def at(self, *indices: Integer | int) -> Pointer:
        """Where the part with these leading indices begins."""
        place = self.data
        for axis, index in enumerate(indices):
            place += functools.reduce(Integer.__mul__, self.shape[axis + 1 :]) * index
        return place


class Code:
    """The body of a kernel. LLVM splits its vectors over as many registers as they take."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes, self.kind = builder, lanes, ir.VectorType(FLOAT, lanes)

    def vector(self, number: Vector | float) -> Vector:
        if isinstance(number, Vector):
            return number
        return Vector(self, ir.Constant(self.kind, [float(number)] * self.lanes))

    def range(self, stop: Integer | int, step: int = 1) -> Iterator[Integer]:
        """A loop in the kernel, from 0. Python runs its body once, to write it."""
        builder, before = self.builder, self.builder.block
        test, body, after = (builder.append_basic_block() for _ in "tba")
        builder.branch(test)
        builder.position_at_end(test)
        index = Integer(self, builder.phi(INTEGER))
        index.value.add_incoming(_integer(0), before)
        builder.cbranch(index.is_within(stop).value, body, after)
        builder.position_at_end(body)
        yield index
        index.value.add_incoming((index + step).value, builder.block)
        builder.branch(test)
        builder.position_at_end(after)

    def grid(self, *axes: Integer | int | tuple[Integer, int]) -> Iterator[tuple[Integer, ...]]:
        """Loops within loops, each to a stop or by (stop, step)."""
        outer, *inner = axes
        for index in self.range(*outer) if isinstance(outer, tuple) else self.range(outer):
            for others in self.grid(*inner) if inner else [()]:
                yield index, *others

    def batches(self, stop: Integer, size: int) -> Iterator[list[Integer]]:
        """A loop over `size` indices at a time. The last index fills out the last batch."""
        for first in self.range(stop, size):
            yield [(first + i).at_most(stop - 1) for i in range(size)]

    def clear(self, buffer: Buffer) -> None:
        for place in self.range(functools.reduce(Integer.__mul__, buffer.shape), self.lanes):
            buffer.data[place] = 0

    def register(self, initial: Vector | float) -> Pointer:
        """A vector, as `register[0]`, that a loop can change from turn to turn."""
        with self.builder.goto_entry_block():
            slot = self.builder.alloca(self.kind)
        slot.type = POINTER
        register = Pointer(self, slot)
        register[0] = initial
        return register


class Sums:
    """Rows of a matrix product, a vector each, that stay in registers while they are summed."""

    def __init__(self, code: Code, initial: Sequence[Vector | float]) -> None:
        self._registers, self.rows = [code.register(each) for each in initial], range(len(initial))

    def add(self, factor: Vector, numbers: Sequence[Pointer]) -> None:
        """To each row, `factor` times a number of its own."""
        for total, number in zip(self._registers, numbers, strict=True):
            total[0] += number.spread() * factor

    def __iter__(self) -> Iterator[Vector]:
        return (total[0] for total in self._registers)

    def store(self, target: Pointer) -> None:
        for row, total in enumerate(self):
            target[row * target.code.lanes] = total

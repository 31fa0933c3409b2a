"""A 3x3 convolution by its definition, for an image with too few channels to fill a vector."""

import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.models.cpu.fusion import stored
from lscnet_jax.models.cpu.native.calls import call
from lscnet_jax.models.cpu.native.code import Buffer, Code, Sums
from lscnet_jax.models.cpu.native.widths import addressed_sums_in_registers, lanes_for


def _convolve(code: Code, padded: Buffer, kernel: Buffer, y: Buffer, *, at_once: int) -> None:
    (batch, time, frequency, outputs), inputs = y.shape, padded.shape[-1]
    for example, row, output in code.grid(batch, time, (outputs, code.lanes)):
        for columns in code.batches(frequency, at_once):
            sums = Sums(code, [0] * at_once)
            for i, tap in code.grid(3, inputs * 3):
                values = padded.at(example, row + i) + tap
                factor = kernel.at(i)[tap * outputs + output]
                sums.add(factor, [values + column * inputs for column in columns])
            for column, total in zip(columns, sums, strict=True):
                y.at(example, row, column)[output] = total


def _kernel_gradient(code: Code, padded: Buffer, dy: Buffer, dkernel: Buffer) -> None:
    (batch, time, frequency, outputs), inputs = dy.shape, padded.shape[-1]
    code.clear(dkernel)
    for example, row, output, tap in code.grid(batch, time, (outputs, code.lanes), inputs * 3):
        sums = Sums(code, [0] * 3)
        for column in code.range(frequency):
            values = [padded.at(example, row + i, column) + tap for i in sums.rows]
            sums.add(dy.at(example, row, column)[output], values)
        for i, total in enumerate(sums):
            dkernel.at(i)[tap * outputs + output] += total


def _padded(x: Array) -> Array:
    return stored(lambda x: jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), x)


def convolve(x: Array, kernel: Array) -> Array:
    """The size-keeping convolution."""
    shape, lanes = (*x.shape[:3], kernel.shape[-1]), lanes_for(kernel.shape[-1])
    at_once = addressed_sums_in_registers(lanes)
    return call(_convolve, (_padded(x), kernel), shape, lanes=lanes, at_once=at_once)[0]


def kernel_gradient(x: Array, dy: Array) -> Array:
    shape = (3, 3, x.shape[-1], dy.shape[-1])
    return call(_kernel_gradient, (_padded(x), dy), shape, lanes=lanes_for(shape[-1]))[0]

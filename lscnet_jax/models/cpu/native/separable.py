"""The two halves of a separable convolution, each with its bias and activation."""

from collections.abc import Callable

from jaxtyping import Array

from lscnet_jax.models.cpu.native.calls import call
from lscnet_jax.models.cpu.native.code import Buffer, Code, Sums, Vector
from lscnet_jax.models.cpu.native.widths import addressed_sums_in_registers, in_vectors, lanes_for

_COLUMNS_AT_ONCE = 4
_ACTIVATIONS: dict[str, Callable[[Vector], Vector]] = {
    "linear": lambda x: x,
    "relu": lambda x: x.at_least(0),
    "hard_swish": lambda x: x * (x * (1 / 6) + 0.5).at_least(0).at_most(1),
}


def _pointwise(
    code: Code, x: Buffer, kernel: Buffer, bias: Buffer, y: Buffer, *, activation: str, at_once: int
) -> None:
    for rows in code.batches(y.shape[0], at_once):
        for output in code.range(y.shape[1], code.lanes):
            sums = Sums(code, [bias.data[output]] * at_once)
            for input_ in code.range(x.shape[1]):
                sums.add(kernel.at(input_)[output], [x.at(row) + input_ for row in rows])
            for row, total in zip(rows, sums, strict=True):
                y.at(row)[output] = _ACTIVATIONS[activation](total)


def _depthwise(
    code: Code, x: Buffer, kernel: Buffer, bias: Buffer, y: Buffer, *, activation: str, stride: int
) -> None:
    batch, time, frequency, channels = y.shape
    for example, row in code.grid(batch, time):
        for columns in code.batches(frequency, _COLUMNS_AT_ONCE):
            for channel in code.range(channels, code.lanes):
                sums = [code.register(bias.data[channel]) for _ in columns]
                for i, j in code.grid(*kernel.shape[:2]):
                    factor, values = kernel.at(i, j)[channel], x.at(example, row * stride + i, j)
                    for column, total in zip(columns, sums, strict=True):
                        total[0] += (values + channel)[column * stride * channels] * factor
                for column, total in zip(columns, sums, strict=True):
                    y.at(example, row, column)[channel] = _ACTIVATIONS[activation](total[0])


def pointwise(x: Array, kernel: Array, bias: Array, activation: str) -> Array:
    """A 1x1 convolution."""
    inputs = x.reshape(-1, kernel.shape[2]), in_vectors(kernel[0, 0]), in_vectors(bias)
    shape = len(inputs[0]), len(inputs[2])
    at_once = addressed_sums_in_registers(lanes := lanes_for(shape[-1]))
    [y] = call(_pointwise, inputs, shape, lanes=lanes, activation=activation, at_once=at_once)
    return y[:, : len(bias)].reshape(*x.shape[:3], -1)


def depthwise(padded: Array, kernel: Array, bias: Array, stride: int, activation: str) -> Array:
    """Each channel under its own square filter, wherever that fits."""
    inputs = [in_vectors(each) for each in (padded, kernel, bias)]
    sizes = [(size - len(kernel)) // stride + 1 for size in padded.shape[1:3]]
    shape, lanes = (len(padded), *sizes, len(inputs[2])), lanes_for(len(inputs[2]))
    [y] = call(_depthwise, inputs, shape, lanes=lanes, activation=activation, stride=stride)
    return y[..., : len(bias)]

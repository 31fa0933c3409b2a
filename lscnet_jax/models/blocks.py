"""Building blocks. Each takes `batch`: a `Batch` in training, None in inference."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from lscnet_jax.models import kernels
from lscnet_jax.models.kernels import Batch, Image

_kernel_init = nn.initializers.he_normal()


def _per_channel(values: Array, x: Image) -> Array:
    return values.astype(x.dtype)[None, None, None]


class BatchNorm(nn.Module):
    """BatchNorm. In training it leaves the batch's own statistics in `batch_stats`."""

    channels: int

    def setup(self) -> None:
        shape = (self.channels,)
        self.scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        self.bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        self.variance = self.variable("batch_stats", "variance", jnp.ones, shape)

    def affine(self) -> tuple[Array, Array]:
        """The gain and offset that this layer amounts to in inference."""
        gain = self.scale * jax.lax.rsqrt(self.variance.value + kernels.NORM_EPSILON)
        return gain, self.bias - self.mean.value * gain

    def in_training(self, x: Image, batch: Batch, *, pool: bool, relu: bool) -> Image:
        """A following 2x2 max pool and ReLU are fused with the normalisation."""
        x, self.mean.value, self.variance.value = kernels.batch_norm(
            x, self.scale, self.bias, batch, pool=pool, relu=relu
        )
        return x

    def __call__(self, x: Image, batch: Batch | None) -> Image:
        """With a ReLU."""
        if batch is None:
            gain, offset = self.affine()
            return nn.relu(x * _per_channel(gain, x) + _per_channel(offset, x))
        return self.in_training(x, batch, pool=False, relu=True)


class ConvNorm(nn.Module):
    """A convolution and BatchNorm, which inference folds into the kernel; then a pool and ReLU."""

    channels: int
    size: int = 3
    pool: bool = False
    relu: bool = True

    @nn.compact
    def __call__(self, x: Image, batch: Batch | None) -> Image:
        shape = (self.size, self.size, x.shape[-1], self.channels)
        kernel = self.param("kernel", _kernel_init, shape, jnp.float32)
        norm = BatchNorm(self.channels, name="norm")
        if batch is None:
            gain, offset = norm.affine()
            x = kernels.convolve(x, kernel * gain[None, None, None])
            x = (kernels.max_pool(x) if self.pool else x) + _per_channel(offset, x)
            return nn.relu(x) if self.relu else x
        return norm.in_training(kernels.convolve(x, kernel), batch, pool=self.pool, relu=self.relu)


class LinearConv(nn.Module):
    """A 3x3 convolution with a bias and nothing after it, as in Eqs. 16 and 19."""

    @nn.compact
    def weights(self, channels: int) -> tuple[Array, Array]:
        kernel = self.param("kernel", _kernel_init, (3, 3, channels, channels), jnp.float32)
        return kernel, self.param("bias", nn.initializers.zeros, (channels,), jnp.float32)

    def __call__(self, x: Image) -> Image:
        kernel, bias = self.weights(x.shape[-1])
        return kernels.convolve(x, kernel) + _per_channel(bias, x)


class ConvGroup(nn.Module):
    """Two convolutions and a 2x2 max pool. The last ReLU follows the pool, for speed."""

    channels: int

    @nn.compact
    def __call__(self, x: Image, batch: Batch | None) -> Image:
        x = ConvNorm(self.channels, name="first")(x, batch)
        return ConvNorm(self.channels, pool=True, name="second")(x, batch)


class FrequencySelfCalibration(nn.Module):
    """The FSC block of Eqs. 16-19.

    x1 = x + up(conv(pool(x))), gate = sigmoid(dense(relu(dense(mean(x1))))), y = conv(x) * gate.
    `factors` is (1, r) to pool and upsample on frequency only, as the paper does.
    """

    factors: tuple[int, int]
    reduction: int

    @nn.compact
    def __call__(self, x: Image) -> Image:
        channels = x.shape[-1]
        context = LinearConv(name="context").weights(channels)
        summary = kernels.mean_with_context(x, *context, self.factors)
        hidden = nn.Dense(max(channels // self.reduction, 1), use_bias=False, name="squeeze")
        gate = nn.sigmoid(
            nn.Dense(channels, use_bias=False, name="excite")(nn.relu(hidden(summary)))
        )
        return LinearConv(name="main")(x) * gate.astype(x.dtype)[:, None, None]


class SelfCalibratedConv(nn.Module):
    """The self-calibrated convolution of Liu et al. (CVPR 2020), for the control SCNet."""

    @nn.compact
    def __call__(self, x: Image, batch: Batch | None) -> Image:
        half = x.shape[-1] // 2
        plain, x = x[..., :half], x[..., half:]
        linear = functools.partial(ConvNorm, half, relu=False)
        context = linear(name="context")(kernels.mean_pool(x, (4, 4)), batch)
        gate = nn.sigmoid(x + kernels.upsample(context, (4, 4), like=x))
        calibrated = ConvNorm(half, name="out")(linear(name="main")(x, batch) * gate, batch)
        return jnp.concatenate([ConvNorm(half, name="plain")(plain, batch), calibrated], -1)

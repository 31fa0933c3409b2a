"""The sizes of MobileNetV3-Large (Howard et al., 2019, Table 1) at a given width."""

from typing import NamedTuple

AUDIOSET_CLASSES = 527


class BlockShape(NamedTuple):
    size: int
    expanded: int
    outputs: int
    stride: int
    gated: bool
    """Whether it has squeeze-and-excitation."""
    hard_swish: bool
    """Otherwise ReLU."""


_FULL_WIDTH = (
    BlockShape(3, 16, 16, 1, gated=False, hard_swish=False),
    BlockShape(3, 64, 24, 2, gated=False, hard_swish=False),
    BlockShape(3, 72, 24, 1, gated=False, hard_swish=False),
    BlockShape(5, 72, 40, 2, gated=True, hard_swish=False),
    *[BlockShape(5, 120, 40, 1, gated=True, hard_swish=False)] * 2,
    BlockShape(3, 240, 80, 2, gated=False, hard_swish=True),
    BlockShape(3, 200, 80, 1, gated=False, hard_swish=True),
    *[BlockShape(3, 184, 80, 1, gated=False, hard_swish=True)] * 2,
    BlockShape(3, 480, 112, 1, gated=True, hard_swish=True),
    BlockShape(3, 672, 112, 1, gated=True, hard_swish=True),
    BlockShape(5, 672, 160, 2, gated=True, hard_swish=True),
    *[BlockShape(5, 960, 160, 1, gated=True, hard_swish=True)] * 2,
)


def _rounded(channels: float) -> int:
    """The nearest multiple of 8, or the next one up if that would lose over a tenth."""
    nearest = max(int(channels / 8 + 0.5), 1) * 8
    return nearest + 8 if nearest < 0.9 * channels else nearest


def stem_channels(width: float) -> int:
    return _rounded(16 * width)


def block_shapes(width: float) -> list[BlockShape]:
    return [
        shape._replace(
            expanded=_rounded(shape.expanded * width), outputs=_rounded(shape.outputs * width)
        )
        for shape in _FULL_WIDTH
    ]


def gate_channels(expanded: int) -> int:
    return _rounded(expanded // 4)


def embedding_size(width: float) -> int:
    return 6 * block_shapes(width)[-1].outputs


def hidden_size(width: float) -> int:
    """Of the AudioSet head."""
    return _rounded(1280 * width)

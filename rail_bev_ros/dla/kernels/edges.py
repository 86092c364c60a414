"""What the pooling operator and its kernels share."""

from dataclasses import dataclass

from torch import Tensor

# GELU(z) = z (1/2 + t P(t^2)) with t = z clamped to the limit, within 6e-4; highest power first.
GELU_LIMIT = 3.6
GELU_SERIES = (
    -4.47152592e-07,
    2.531227458e-05,
    -5.960729453e-04,
    7.717901647e-03,
    -0.06224475121,
    0.3961897786,
)


@dataclass(frozen=True, eq=False)
class Edges:
    """What all blocks of a stage share, contiguous.

    `neighbours` (N, K) int32. In float32: `offsets` (N, K, 4), of which xyz are read; `gate` (N, K);
    `code` (4, C), the position code's weights and bias with its batch norm folded in.
    """

    neighbours: Tensor
    offsets: Tensor
    gate: Tensor
    code: Tensor

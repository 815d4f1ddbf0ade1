"""Linear layers in 8-bit integers, which x86 processors multiply about twice as fast as floats."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional

Layer = Callable[[Tensor], Tensor]

# AVX2 adds two products in 16 bits, and 2 x 255 x 63 just fits. Newer processors could take larger weights,
# but with one limit all compute the same integers.
_LARGEST_WEIGHT = 63
_LARGEST_INPUT = 127
_ZERO = 128  # Inputs are unsigned.
_TINY = 1e-20


def float_linear(weight: Tensor, bias: Tensor) -> Layer:
    return partial(functional.linear, weight=weight, bias=bias)


def fastest_linear(weight: Tensor, bias: Tensor) -> Layer:
    """`x @ weight.T + bias`, in integers where the device does that quickly and exactly."""
    if weight.is_cpu and integers_work():
        return IntegerLinear(weight, bias)
    return float_linear(weight, bias)


class IntegerLinear:
    """Each output column and each token has its own scale, since a few tokens are 100 times the others."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._scales = weight.abs().amax(dim=1).clamp(min=_TINY) / _LARGEST_WEIGHT
        integers = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(integers, [128, weight.shape[1]])
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        # oneDNN could allow for the inputs' zero itself, but would sum the weights again at every call.
        self._offsets = -_ZERO * integers.sum(dim=1, dtype=torch.float32) * self._scales
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        steps = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True))
        steps = steps.clamp_(min=_TINY).div_(_LARGEST_INPUT)
        # The cast rounds down. Going through int16 is quicker than casting to bytes at once.
        integers = (x / steps).add_(_ZERO + 0.5).to(torch.int16).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, 0, self._packed, self._scales, self._zeros,
            self._offsets, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return torch.addcmul(self._bias, products, steps, out=products)


@cache
def integers_work() -> bool:
    """PyTorch makes no promise about these operators, so they are tried on the largest products."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    ones = torch.ones(64, 64)
    try:
        return torch.allclose(IntegerLinear(ones, torch.zeros(64))(ones), ones @ ones)
    except (AttributeError, RuntimeError):
        return False

"""Layers and precision settings that both networks use."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.acceleration import uses_cuda_kernels


def create_conv3x3(in_channels: int, out_channels: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    """Return a 3×3 convolution from `in_channels` to `out_channels`, padded to keep its size at a `stride` of 1."""
    return nn.Conv2d(in_channels, out_channels, 3, stride, dilation, dilation)


def init_to_zero(layer: nn.Conv2d) -> nn.Conv2d:
    """Zero the parameters of `layer` and return it, so that a residual branch starts as the identity."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def apply_activation(x: Tensor) -> Tensor:
    """Apply a leaky ReLU with a slope of 0.1 to `x`."""
    return F.leaky_relu(x, 0.1)


def apply_softsign(x: Tensor, scale: float) -> Tensor:
    """Compress `x` into −1..1 as x / (|x| + `scale`), so that a network resolves both small and large values."""
    return x / (x.abs() + scale)


def concatenate_channels(*parts: Tensor) -> Tensor:
    """Concatenate `parts` [n, c, h, w] along channels, in the autocast dtype and channels-last, for a convolution."""
    device_type = parts[0].device.type
    dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else torch.float32
    if device_type == "cpu" and not torch.is_grad_enabled() and not uses_cuda_kernels(device_type):
        parts = tuple(_transpose_planar_runs(parts))
    return torch.cat([part.to(dtype, memory_format=torch.channels_last) for part in parts], 1)


def _transpose_planar_runs(parts: Iterable[Tensor]) -> Iterator[Tensor]:
    """Yield `parts`, with each run of planar ones joined and made channels-last by OpenCV.

    Torch's own copy is several times slower, since planes whose size is a power of two share cache sets.
    """
    for is_planar, run in groupby(parts, lambda part: part.stride(1) != 1):
        if not is_planar:
            yield from run
            continue
        planar = torch.cat(list(run), 1).float()
        transposed = torch.empty_like(planar, memory_format=torch.channels_last)
        for source, target in zip(planar.flatten(2), transposed.flatten(2), strict=True):
            cv2.transpose(source.numpy(), target.T.numpy())
        yield transposed


def use_mixed_precision(device: torch.device) -> torch.autocast:
    """Return the autocast context for `device`: float16 for inference on a GPU.

    It uses bfloat16 for training on a GPU, where float16 gradients would underflow, and on a CPU with AVX-512 BF16.
    """
    if device.type != "cpu":
        dtype = torch.bfloat16 if torch.is_grad_enabled() else torch.float16
        return torch.autocast(device.type, dtype, cache_enabled=False)
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


def prepare_for_inference(net: nn.Module, device: torch.device) -> None:
    """Move `net` to `device`. On a GPU, store convolution weights as float16, so that no graph converts them again."""
    for layer in net.to(device).modules():
        if device.type in ("cuda", "xpu") and isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.half()

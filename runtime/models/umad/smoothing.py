"""Two fixed filters that a small network would be slow to learn. It predicts a weight for each instead."""

import math
from dataclasses import replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from runtime.geometry.equirect import get_pixel_centres
from runtime.models.cuda import ops
from runtime.models.sphere_region import SphereRegion
from runtime.video.frame import Frame

_BLOCK_SIZE, _BLOCK_STRIDE = 32, 16
_COEFFICIENT_THRESHOLD = 7  # in levels; noise gives coefficients of half its σ
_STRIP_PIXELS = 1 << 18
_GUIDED_FILTER_RADIUS, _GUIDED_FILTER_SIGMA = 2, 5 / 255


def compute_chroma_correction(image: Tensor, region: SphereRegion) -> Tensor:
    """Return the change [n, 2, h, w] that aligns the chroma edges of the packed `image` [n, 6, h, w] with its luma.

    It is He, Sun and Tang's guided filter, with luma as the guide.
    """
    luma, chroma = image[:, :4].mean(1, keepdim=True), image[:, 4:]
    yuv = torch.cat([luma, chroma], 1)
    means, products = region.apply_box_blur(torch.cat([yuv, luma * yuv], 1), _GUIDED_FILTER_RADIUS).chunk(2, 1)
    covariances = products - means[:, :1] * means
    slopes = covariances[:, 1:] / (covariances[:, :1] + _GUIDED_FILTER_SIGMA**2)
    coefficients = torch.cat([slopes, means[:, 1:] - slopes * means[:, :1]], 1)
    slopes, intercepts = region.apply_box_blur(coefficients, _GUIDED_FILTER_RADIUS).chunk(2, 1)
    return intercepts.addcmul(slopes, luma) - chroma


@torch.no_grad()
def denoise_frame(frame: Frame) -> Frame:
    """Return `frame` without fine noise and a codec's ringing, by hard thresholding in an overlapped block DCT."""
    luma, chroma = (_denoise_planes(planes, frame.span_degrees == 360) for planes in (frame.luma, frame.chroma))
    return replace(frame, luma=luma, chroma=chroma)


def _denoise_planes(planes: Tensor, wraps_longitude: bool) -> Tensor:
    """Subtract the DCT coefficients below the threshold from uint8 `planes` [..., height, width]."""
    if ops.can_use_cuda_kernels(planes):
        return ops.denoise_planes(planes, _get_float16_bases(planes.device), _COEFFICIENT_THRESHOLD, wraps_longitude)
    height, width = planes.shape[-2:]
    ends = (-(-length // _BLOCK_SIZE) * _BLOCK_SIZE + _BLOCK_STRIDE for length in (height, width))
    rows, columns = (torch.arange(-_BLOCK_STRIDE, end, device=planes.device) for end in ends)
    columns = columns % width if wraps_longitude else columns.clamp(0, width - 1)
    padded = planes.flatten(0, -3).index_select(1, rows.clamp(0, height - 1))
    left, _, right = columns.split([_BLOCK_STRIDE, width, len(columns) - _BLOCK_STRIDE - width])
    padded = torch.cat([padded[..., left], padded, padded[..., right]], 2)
    levels = padded.flatten(0, 1).float()  # bfloat16 would cause banding
    analysis, synthesis = _get_dct_bases(levels.device)
    noise = torch.zeros_like(levels)
    for top in (0, _BLOCK_STRIDE):
        block_rows = [x[top : len(x) - top].unflatten(0, (-1, _BLOCK_SIZE)) for x in (levels, noise)]
        # A CPU is faster on strips that fit in its cache.
        strip_size = max(1, _STRIP_PIXELS // block_rows[0][0].numel()) if planes.is_cpu else len(block_rows[0])
        for blocks, noise_blocks in zip(*(x.split(strip_size) for x in block_rows), strict=True):
            noise_spectra = _extract_row_noise(analysis @ blocks, analysis, synthesis)
            noise_blocks.baddbmm_(synthesis.T.expand(len(blocks), -1, -1), noise_spectra)
    denoised = levels.sub_(noise).round_().clamp_(0, 255).view(padded.shape)
    return denoised[:, _BLOCK_STRIDE:, _BLOCK_STRIDE:][:, :height, :width].byte().view(planes.shape)


def _extract_row_noise(spectra: Tensor, analysis: Tensor, synthesis: Tensor) -> Tensor:
    """Transform `spectra` along rows, keep the coefficients below the threshold, and transform those back.

    The rows are viewed as one, to avoid a copy. A block that spans two rows lies in their padding.
    """
    noise = torch.zeros_like(spectra)
    for left in (0, _BLOCK_STRIDE):
        blocks, noise_blocks = (x.view(-1)[left : x.numel() - left].view(-1, _BLOCK_SIZE) for x in (spectra, noise))
        coefficients = blocks @ analysis.T
        noise_blocks.addmm_(coefficients.sub_(F.hardshrink(coefficients, _COEFFICIENT_THRESHOLD)), synthesis)
    return noise


@cache
def _get_dct_bases(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the analysis and synthesis bases [32, 32]: cosines under a sine window.

    The AC analysis vectors are orthogonal to a constant, or a flat area would show the block grid.
    """
    phases = math.pi * get_pixel_centres(_BLOCK_SIZE, device)
    synthesis = F.normalize(torch.arange(_BLOCK_SIZE, device=device)[:, None].mul(phases).cos()) * phases.sin()
    dc_leakage = synthesis[1:].sum(1, keepdim=True) * synthesis[0] / synthesis[0].sum()
    return torch.cat([synthesis[:1], synthesis[1:] - dc_leakage]), synthesis


@cache
def _get_float16_bases(device: torch.device) -> Tensor:
    analysis, synthesis = _get_dct_bases(device)
    return torch.stack([analysis, synthesis.T]).half().contiguous()

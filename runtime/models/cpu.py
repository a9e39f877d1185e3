"""The full-resolution operations in OpenCV, which is several times faster than torch on a CPU.

Each has the signature of its reference implementation in `torch_ops`.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from runtime.geometry.equirect import get_pixel_angles, get_pixel_centres
from runtime.models.sphere_region import get_aligned_padding
from runtime.models.torch_ops import downsample_planes as downsample_planes  # torch is the fastest for this one


def _pad_circular(plane: np.ndarray, padding: int) -> np.ndarray:
    return cv2.copyMakeBorder(plane, 0, 0, padding, padding, cv2.BORDER_WRAP)


def _resize_field(field: Tensor, size: Sequence[int], wraps_longitude: bool) -> np.ndarray:
    height, width = size
    padding = get_aligned_padding(field.shape[1], width) * wraps_longitude
    output_padding = padding * width // field.shape[1]
    resized = cv2.resize(_pad_circular(field.numpy(), padding), (width + 2 * output_padding, height))
    return resized[:, output_padding : output_padding + width]


def _sample_bicubic(plane: Tensor, x: np.ndarray, y: np.ndarray, padding: int) -> np.ndarray:
    """Sample `plane` at (`x`, `y`), where `x` includes the `padding` columns that are wrapped onto its left edge."""
    source = _pad_circular(plane.numpy(), padding).astype(np.float32)
    return cv2.remap(source, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _store_quantized(values: np.ndarray, plane: Tensor) -> None:
    cv2.add(values, 0, plane.numpy(), dtype=cv2.CV_8U)  # rounds and saturates


def blend_planes(
    sources: Sequence[Tensor], fields: Sequence[Tensor], first_channel: int, wraps_longitude: bool
) -> Tensor:
    """Blend uint8 `sources` [eyes, c, H, W] by `fields`, adding the offset's channels from `first_channel` on."""
    output = torch.empty_like(sources[0], memory_format=torch.contiguous_format)
    eye_count, channel_count, height, width = output.shape
    columns, rows = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]

    def upsample_field(field: Tensor) -> np.ndarray:
        return _resize_field(field, (height, width), wraps_longitude)

    for eye in range(eye_count):
        weights, flows, offset = (field[eye].float().contiguous() for field in fields)
        totals = [upsample_field(255 * channel) for channel in offset[first_channel:][:channel_count]]
        for index, source in enumerate(sources):
            planes, flow = source[eye], flows[2 * index : 2 * index + 2]
            if flow.any():
                flow_x, flow_y = flow[0] * (width / flows.shape[2]), flow[1] * (height / flows.shape[1])
                padding = min(width, math.ceil(flow_x.abs().max()) + 2) * wraps_longitude
                x, y = upsample_field(flow_x), upsample_field(flow_y)
                x += columns + padding
                y += rows
                values = [_sample_bicubic(plane, x, y, padding) for plane in planes]
            else:
                values = list(planes.float().numpy())
            weight = upsample_field(weights[index])
            for total, value in zip(totals, values, strict=True):
                cv2.accumulateProduct(value, weight, total)
        for total, plane in zip(totals, output[eye], strict=True):
            _store_quantized(total, plane)
    return output


def scale_levels(planes: Tensor, black_level: float, gain: float) -> Tensor:
    """Return uint8 `planes` with their distance from `black_level` multiplied by `gain`."""
    table = ((np.arange(256) - black_level) * gain + black_level).round().clip(0, 255).astype(np.uint8)
    return torch.from_numpy(cv2.LUT(planes.flatten(0, -2).numpy(), table)).view(planes.shape)


def apply_tone_curves(luma: Tensor, curves: Tensor, wraps_longitude: bool) -> Tensor:
    """Map uint8 `luma` [eyes, 1, H, W] through `curves` [knots, h, w], which are piecewise linear in 0..1."""
    output = torch.empty_like(luma, memory_format=torch.contiguous_format)
    row_count, column_count = curves.shape[1:]
    # The grids of all 256 levels are stacked vertically, so that one remap does the whole lookup.
    grids = F.interpolate(
        255 * curves.flatten(1)[None, None], (256, row_count * column_count), mode="bilinear", align_corners=True
    )
    table = _pad_circular(grids.view(-1, column_count).numpy(), int(wraps_longitude))
    grid_y = (get_pixel_centres(luma.shape[2]) * row_count - 0.5).clamp(0, row_count - 1)[:, None]
    grid_x = get_pixel_centres(luma.shape[3]) * column_count - 0.5 + wraps_longitude
    table_x = grid_x.expand(luma.shape[2:]).contiguous().numpy()
    for plane, target in zip(luma[:, 0], output[:, 0], strict=True):
        table_y = plane.float().mul_(row_count).add_(grid_y).numpy()
        _store_quantized(cv2.remap(table, table_x, table_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), target)
    return output


def rotate_planes(source: Tensor, rotation: Tensor, wraps_longitude: bool) -> Tensor:
    """Resample uint8 `source` [eyes, c, H, W] so that each direction d takes the value at `rotation` [3, 3] × d."""
    if torch.allclose(rotation, torch.eye(3), rtol=0, atol=1e-7):
        return source
    output = torch.empty_like(source, memory_format=torch.contiguous_format)
    height, width = output.shape[2:]
    span_degrees, padding = (360, 2) if wraps_longitude else (180, 0)
    longitude, latitude = get_pixel_angles(height, width, span_degrees, source.device)
    # Divided by the cosine of latitude, each component of a rotated direction is a row vector plus a column vector.
    right, up, back = (
        row[0] * longitude.sin() - row[2] * longitude.cos() + row[1] * latitude.tan() for row in rotation
    )
    y = torch.atan2(up, torch.from_numpy(cv2.magnitude(right.numpy(), back.numpy())))
    y.mul_(-height / math.pi).add_(height / 2 - 0.5)
    x = right.atan2_(back.neg_()).mul_(width / math.radians(span_degrees)).add_(width / 2 - 0.5 + padding)
    for plane, target in zip(source.flatten(0, 1), output.flatten(0, 1), strict=True):
        _store_quantized(_sample_bicubic(plane, x.numpy(), y.numpy(), padding), target)
    return output

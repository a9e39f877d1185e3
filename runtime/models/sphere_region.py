"""The region of the sphere that a network processes, its working size, and filters that leave no seam at ±180°."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.geometry.equirect import get_pixel_centres, wrap_columns
from runtime.models.cuda import ops

WORKING_HEIGHT = 512
"""The number of rows to which 360VFI downsamples a clip, however large it is."""

_ROW_MULTIPLE = 64  # every pyramid level and U-Net stage needs a whole number of rows


def get_working_size(height: int, span_degrees: int, max_height: int = WORKING_HEIGHT) -> tuple[int, int]:
    """Return the networks' input height and width for a clip of `height` rows that covers `span_degrees` of longitude.

    The height is near the clip's own, up to `max_height`. Upsampling a small clip costs time and gains no quality.
    """
    row_count = min(max_height, _ROW_MULTIPLE * max(1, round(height / _ROW_MULTIPLE)))
    return row_count, row_count * span_degrees // 180


@dataclass
class SphereRegion:
    """The region of the sphere that a batch of images covers: all latitudes in playback, a crop in training."""

    latitude_edges: Tensor  # [n or 1, 2]: the latitudes of the top and bottom edges, in radians
    wraps_longitude: bool = False  # whether the left and right edges meet
    _row_cache: dict[tuple[nn.Module, int], Tensor] | None = field(default=None, repr=False)

    @classmethod
    def from_span(cls, span_degrees: int, device: torch.device) -> SphereRegion:
        """Return the region from pole to pole that covers `span_degrees` (180 or 360) of longitude, on `device`."""
        return cls(torch.tensor([[math.pi / 2, -math.pi / 2]], device=device), span_degrees == 360, {})

    def repeat_batch(self, count: int) -> SphereRegion:
        """Return the region for `count` concatenated copies of this batch."""
        return SphereRegion(self.latitude_edges.repeat(count, 1), self.wraps_longitude)

    def get_distortion_map(self, height: int) -> Tensor:
        """Return [n, 2, `height`, 1]: the cosine of each row's latitude (the 360VFI paper's C_d), and its sine."""
        edges = self.latitude_edges
        latitude = torch.lerp(edges[:, :1], edges[:, 1:], get_pixel_centres(height, edges.device))
        return torch.stack([latitude.cos(), latitude.sin()], 1)[..., None]

    def evaluate_by_latitude(self, module: nn.Module, height: int) -> Tensor:
        """Apply `module` to the distortion map of `height` rows. A region made by `from_span` caches the result."""
        if self._row_cache is None:
            return module(self.get_distortion_map(height))
        if (module, height) not in self._row_cache:
            self._row_cache[module, height] = module(self.get_distortion_map(height))
        return self._row_cache[module, height]

    def apply_wrapped(self, layers: Callable[[Tensor], Tensor], x: Tensor, padding: int) -> Tensor:
        """Apply `layers` to `x` [n, c, h, w], with `padding` columns of circular padding if the region wraps.

        `padding` is the radius of the layers' receptive field. Padding a stack once costs far less than each layer.
        """
        if not self.wraps_longitude:
            return layers(x)
        width = x.shape[-1]
        output = layers(wrap_columns(x, padding))
        output_padding = padding * output.shape[-1] // (width + 2 * padding)
        return output[..., output_padding:-output_padding]

    def apply_box_blur(self, x: Tensor, radius: int) -> Tensor:
        """Return the mean of `x` [n, c, h, w] over a square of side 2 × `radius` + 1 around each pixel."""
        if ops.can_use_cuda_kernels(x):
            return ops.apply_box_blur(x, radius, self.wraps_longitude)
        x, column_padding = (wrap_columns(x, radius), 0) if self.wraps_longitude else (x, radius)
        x = F.pad(x, (column_padding, column_padding, radius, radius), "replicate")
        # Means of shifted views are several times faster than pooling.
        return x.unfold(2, 2 * radius + 1, 1).mean(-1).unfold(3, 2 * radius + 1, 1).mean(-1)

    def resize(self, x: Tensor, size: tuple[int, int]) -> Tensor:
        """Resize `x` [n, c, h, w] bilinearly to `size` (height, width), with no seam."""
        width = x.shape[-1]
        if x.shape[-2:] == size:
            return x

        def resize_padded(padded: Tensor) -> Tensor:
            return F.interpolate(padded, (size[0], padded.shape[-1] * size[1] // width), mode="bilinear")

        return self.apply_wrapped(resize_padded, x, get_aligned_padding(width, size[1]))

    def upsample_2x(self, x: Tensor) -> Tensor:
        """Resize `x` [n, c, h, w] to [n, c, 2h, 2w]. A flow's values are not rescaled."""
        return self.resize(x, (2 * x.shape[-2], 2 * x.shape[-1]))


def get_aligned_padding(width: int, new_width: int) -> int:
    """Return the smallest column count at `width` that is a whole number of columns after resizing to `new_width`."""
    return width // math.gcd(width, new_width)

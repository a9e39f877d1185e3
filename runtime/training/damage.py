"""The damage classifier's training task: patches of one clip before and after heavy compression or noise."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from runtime.models.umad.damage_classifier import MACROBLOCK_SIZE, PATCH_SIZE, DamageClassifier, pool_logits
from runtime.training.loop import ReplayBuffer, TrainingTask
from runtime.training.media_loader import SEGMENT_FRAMES, VideoSegment
from runtime.training.scenes import TextureSet, sample_log_uniform
from runtime.training.umad_clips import generate_clean_clip, sample_damage
from runtime.video.codec.degradation import Damage, degrade_frames
from runtime.video.frame import Frame

_PATCHES_PER_CLIP = 6


class DamageTask(TrainingTask):
    """Trains `net` on clips that `rng` generates from `texture_set` or crops from `segments`."""

    net: DamageClassifier

    def __init__(
        self, net: DamageClassifier, texture_set: TextureSet, segments: list[VideoSegment], rng: np.random.Generator
    ) -> None:
        self.net, self.rng = net, rng
        self._replay_buffer = ReplayBuffer(lambda: _generate_example(rng, texture_set, segments), 20, rng)

    def sample_examples(self, batch_size: int, fraction_done: float) -> list[tuple[Tensor, ...]]:
        """Return enough examples for `batch_size` patches, each [clean and damaged, patches, 2 frames, side, side]."""
        example_count = -(-batch_size // (2 * _PATCHES_PER_CLIP))
        return [(self._crop_patches(self._replay_buffer.sample()),) for _ in range(example_count)]

    def _crop_patches(self, lumas: Tensor) -> Tensor:
        rng = self.rng
        step = MACROBLOCK_SIZE if rng.random() < 0.85 else 1  # a cropped clip's block edges can be anywhere
        corners = step * rng.integers((lumas.shape[-1] - PATCH_SIZE) // step + 1, size=(_PATCHES_PER_CLIP, 2))
        starts = rng.integers(SEGMENT_FRAMES - 1, size=_PATCHES_PER_CLIP)
        patches = [
            lumas[:, start : start + 2, top : top + PATCH_SIZE, left : left + PATCH_SIZE]
            for start, (top, left) in zip(starts, corners, strict=True)
        ]
        stacked = torch.stack(patches, 1)
        stacked = stacked.mT if rng.random() < 0.5 else stacked
        return 255 - stacked if rng.random() < 0.3 else stacked

    def compute_losses(self, *batch: Tensor) -> dict[str, Tensor]:
        """Return the cross-entropy of each clip's pooled logit, for the stacked examples in `batch`."""
        (patches,) = batch
        logits, weights = (x.view(patches.shape[:3]) for x in self.net(*patches.flatten(0, 2).split(1, 1)))
        pooled, _ = pool_logits(logits, weights)
        return {"classifier": F.binary_cross_entropy_with_logits(pooled, pooled.new_tensor([0, 1]).expand_as(pooled))}


def _generate_example(rng: np.random.Generator, texture_set: TextureSet, segments: list[VideoSegment]) -> Tensor:
    """Return uint8 luma [2, SEGMENT_FRAMES, side, side]: a clip that counts as clean, and a damaged copy."""

    def apply_damage(frames: list[Frame], damage: Damage) -> list[Frame]:
        return list(degrade_frames(frames, damage, int(rng.integers(2**31))))

    frames, *_, is_native = generate_clean_clip(rng, texture_set, segments, int(rng.choice([160, 208, 256])), 0.55)
    if rng.random() < 0.12:  # a static camera in a still scene
        frames = [replace(frame, luma=frames[0].luma, chroma=frames[0].chroma) for frame in frames]
    contrast = min(1, rng.uniform(0.4, 1.6))
    frames = [replace(frame, luma=(frame.luma * contrast + 90 * (1 - contrast)).round().byte()) for frame in frames]
    # Softness, faint noise and moderate compression are in most cameras' files.
    camera = Damage(
        blur_pixels=rng.uniform(0.4, 1.6) * (rng.random() < 0.25),
        noise_levels=rng.uniform(0, 2) * (rng.random() < 0.5),
        crf=rng.uniform(16, 21 if is_native else 26) if rng.random() < 0.75 else None,
        preset=str(rng.choice(["veryfast", "medium"])),
    )
    frames = apply_damage(frames, camera)
    while (damage := sample_damage(rng)).crf is None:
        pass
    # Flicker, repeats and ghosts have their own detectors, so both classes have them.
    harmless = replace(damage, noise_levels=0, crf=None)
    if rng.random() < 0.2:
        damage = replace(harmless, noise_levels=sample_log_uniform(rng, 4, 25))
    clips = (
        apply_damage(frames, replace(harmless, ghosting=rng.uniform(0, 0.35) * (rng.random() < 0.3))),
        apply_damage(frames, damage),
    )
    return torch.stack([torch.cat([frame.luma for frame in clip]) for clip in clips])

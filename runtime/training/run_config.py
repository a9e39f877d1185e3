"""Builds a training run from the user's options: the network, its data, and the plan stored with the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from protocols.common.errors import SealegsError
from runtime.models.umad.damage_classifier import DamageClassifier
from runtime.models.umad.net import UmadNet
from runtime.models.vfi360.net import Vfi360Net
from runtime.models.weights_io import get_weights_path, load_weights, read_training_metadata
from runtime.training import media_loader
from runtime.training.damage import DamageTask
from runtime.training.loop import TrainingPlan, TrainingTask
from runtime.training.ride_scenes import render_ride_patches
from runtime.training.scenes import TextureSet
from runtime.training.umad import UmadTask
from runtime.training.vfi360 import Vfi360Task

ABLATION_PARTS = {
    "360vfi": ("distortion_guard", "omni_ftb"),
    "umad": ("umse", "context", "flow_injection"),
    "damage": (),
}
"""The values of `train --without` for each model. Each is a parameter of the network's constructor."""

_DEFAULT_BATCH_SIZES = {"360vfi": 8, "umad": 42, "damage": 96}


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `sealegs train`. None selects the default."""

    model: str
    steps: int
    batch: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    without: Sequence[str] = ()
    panoramas: Sequence[Path] = ()
    videos: Sequence[Path] = ()
    credits: str = ""
    start_from: Path | None = None
    motion_weights: Path | None = None
    rides: int = 0
    datasets: Sequence[Path] = ()


def _validate_options(options: TrainingOptions, initial_plan: dict[str, Any] | None) -> None:
    """Raise SealegsError if one of `options` is invalid, or would have no effect on the weights of `initial_plan`."""
    parts = ABLATION_PARTS[options.model]
    if unknown_parts := set(options.without) - set(parts):
        raise SealegsError(
            f"{options.model} has no part {unknown_parts.pop()!r} to leave out.",
            f"Give --without one of: {', '.join(parts)}.",
        )
    if initial_plan and (present_parts := sorted(set(options.without) - set(initial_plan["without"]))):
        raise SealegsError(
            f"--without {present_parts[0]} names a part that the initial weights have, and need.",
            "Omit --fine-tune and --start-from to train the ablation from scratch, or omit --without.",
        )
    for name, value in (("--dataset", options.datasets), ("--rides", options.rides)):
        if value and options.model != "360vfi":
            raise SealegsError(f"{name} applies to 360vfi, and the model is {options.model}.", f"Omit {name}.")


def create_training_run(options: TrainingOptions, device: torch.device) -> tuple[TrainingTask, TrainingPlan]:
    """Load the data and the initial network that `options` specify. Return the task, on `device`, and its plan."""
    initial_path = get_weights_path(options.model, options.start_from) if options.start_from else None
    initial_plan = read_training_metadata(initial_path) if initial_path else None
    _validate_options(options, initial_plan)
    photograph_paths = media_loader.find_files(options.panoramas, media_loader.PHOTOGRAPH_SUFFIXES)
    video_paths = media_loader.find_files(options.videos, media_loader.VIDEO_SUFFIXES)
    plan = TrainingPlan(
        model=options.model,
        steps=options.steps,
        batch=options.batch or _DEFAULT_BATCH_SIZES[options.model],
        learning_rate=options.learning_rate or (6e-4 if initial_path else 2.5e-3),
        seed=options.seed,
        without=list(initial_plan["without"] if initial_plan else options.without),
        panoramas=[path.name for path in photograph_paths],
        videos=[path.name for path in video_paths],
        credits=options.credits,
        started_from=initial_plan,
        rides=options.rides,
        datasets=[path.resolve().name for path in options.datasets],
    )
    torch.manual_seed(plan.seed)
    rng = np.random.default_rng(plan.seed)
    texture_set = TextureSet.generate(rng, [media_loader.read_photograph(path) for path in photograph_paths])
    segments = media_loader.read_segments(video_paths, options.datasets)
    disabled_parts = dict.fromkeys(plan.without, False)
    if options.model == "360vfi":
        vfi_net = load_weights(Vfi360Net, initial_path) if initial_path else Vfi360Net(**disabled_parts)
        patches = list(render_ride_patches(np.random.default_rng(plan.seed), plan.rides))
        return Vfi360Task(vfi_net.to(device), texture_set, segments, patches, rng), plan
    if options.model == "damage":
        classifier = load_weights(DamageClassifier, initial_path) if initial_path else DamageClassifier()
        return DamageTask(classifier.to(device), texture_set, segments, rng), plan
    umad_net = load_weights(UmadNet, initial_path) if initial_path else UmadNet(**disabled_parts)
    if options.motion_weights or not initial_path:
        umad_net.flow = load_weights(Vfi360Net, get_weights_path("360vfi", options.motion_weights)).requires_grad_(
            False
        )
    return UmadTask(umad_net.to(device), texture_set, segments, rng), plan

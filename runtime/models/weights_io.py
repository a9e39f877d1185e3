"""Weights files: safetensors, with the plan of the training run in their metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from protocols.common.atomic_files import replace_atomically
from protocols.common.errors import SealegsError

# The `nn.Module` attributes that weights files and checkpoints spell differently. The stored spelling is fixed,
# because a frozen study records the SHA-256 of its weights. No attribute may take a name from the right-hand side.
_ATTRIBUTE_TO_STORED = {
    "channel_gate": "channels",
    "distortion_guard": "guard",
    "half_size_conv": "first",
    "input_embedding": "lift",
    "input_projection": "gather",
    "inverse_temperature": "sharpness",
    "offset_correction": "learned",
    "output_blocks": "finish",
    "output_conv": "last",
    "quarter_size_conv": "second",
    "reduction": "narrow",
    "spatial_gate": "places",
}
_STORED_TO_ATTRIBUTE = {stored: attribute for attribute, stored in _ATTRIBUTE_TO_STORED.items()}
_UNUSED_PREFIX = "judge."  # in U-MAD weights that stored studies use; the `damage` model does its job
_METADATA_KEY = "recipe"


def _rename_keys(state: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
    return {".".join(names.get(part, part) for part in key.split(".")): tensor for key, tensor in state.items()}


def export_state(net: nn.Module) -> dict[str, Tensor]:
    """Return the state dict of `net` with the keys that weights files and checkpoints use."""
    return _rename_keys(net.state_dict(), _ATTRIBUTE_TO_STORED)


def import_state(net: nn.Module, stored_state: Mapping[str, Tensor]) -> None:
    """Load `stored_state`, from a weights file or a checkpoint, into `net`. Raise RuntimeError if it does not fit."""
    used_state = {key: tensor for key, tensor in stored_state.items() if not key.startswith(_UNUSED_PREFIX)}
    net.load_state_dict(_rename_keys(used_state, _STORED_TO_ATTRIBUTE))


def get_weights_path(model: str, override_path: Path | None = None) -> Path:
    """Return `override_path`, or else the bundled weights of `model`. Raise SealegsError if the file is missing."""
    path = override_path or Path(__file__).with_name("weights") / f"{model}.safetensors"
    if not path.is_file():
        fix = "Correct the path, or omit it to use the bundled weights." if override_path else "Reinstall Sealegs."
        raise SealegsError(f"The weights file {path} is missing.", fix)
    return path


def save_weights(path: Path, net: nn.Module, metadata: Mapping[str, Any]) -> None:
    """Write the weights of `net` to `path` atomically, as float16, with the training run's `metadata` as JSON."""
    tensors = {key: tensor.half().cpu().contiguous() for key, tensor in export_state(net).items()}
    with replace_atomically(path) as temporary_path:
        save_file(tensors, temporary_path, {_METADATA_KEY: json.dumps(metadata)})


def read_training_metadata(path: Path) -> dict[str, Any]:
    """Return the training plan that is stored in the weights file at `path`."""
    try:
        with safe_open(path, "pt") as file:
            return dict(json.loads((file.metadata() or {})[_METADATA_KEY]))
    except SafetensorError, KeyError, TypeError, ValueError:
        raise SealegsError(
            f"{path} is not a weights file from `sealegs train`, or it is damaged.",
            "Use a .safetensors file that `sealegs train` wrote.",
        ) from None


def load_weights[Net: nn.Module](net_type: type[Net], path: Path) -> Net:
    """Return a `net_type` on the CPU with the weights at `path`, without the parts that its training left out."""
    metadata = read_training_metadata(path)
    try:
        net = net_type(**dict.fromkeys(metadata["without"], False))
        import_state(net, load_file(path))
    except KeyError, TypeError, RuntimeError:
        raise SealegsError(
            f"{path} holds weights for another network: {metadata.get('model')}, as it was when they were trained.",
            "If that is the right model, its architecture has changed, so train it again with this release.",
        ) from None
    if not all(parameter.isfinite().all() for parameter in net.parameters()):
        raise SealegsError(
            f"{path} holds weights that are not numbers (NaN or infinite).", "Train again with a lower --learning-rate."
        )
    return net.to(memory_format=torch.channels_last)


def read_torch_file(path: Path, fix: str) -> Any:
    """Load only tensors and plain values from `path`, so that it cannot run code. `fix` goes into the error."""
    with path.open("rb") as file:
        try:
            return torch.load(file, "cpu", weights_only=True)
        except Exception:  # an unpickler can raise almost anything on corrupt bytes
            raise SealegsError(f"{path} is damaged, or is not a PyTorch file.", fix) from None

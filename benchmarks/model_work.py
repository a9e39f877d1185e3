"""Counts a condition's GPU work with no GPU, by running the fused backend on the CPU with its kernels left out.

Bytes are the sizes of each launch's inputs and outputs, so they ignore both the cache and repeated reads.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from runtime import acceleration
from runtime.models.cuda import graphs, ops
from runtime.models.cuda.fusion import program
from runtime.models.umad import restorer


@dataclass
class Work:
    """Kernel launches, bytes read and written, and the floating-point operations of convolutions."""

    launches: int = 0
    byte_count: int = 0
    flop_count: int = 0


class WorkCounter(TorchDispatchMode):
    """Adds every launch to `total` and, during a graph's replay, to the last of `graphs`."""

    def __init__(self) -> None:
        super().__init__()
        self._in_graph = False
        self.reset()

    def reset(self) -> None:
        """Discard what has been counted."""
        self.total, self.graphs = Work(), list[Work]()

    def add_launch(self, sizes: Iterable[int], flop_count: int = 0) -> None:
        """Count one launch that reads or writes buffers of `sizes` bytes."""
        byte_count = sum(sizes)
        for work in [self.total, *self.graphs[-1:] * self._in_graph]:
            work.launches += 1
            work.byte_count += byte_count
            work.flop_count += flop_count

    def capture[Result](self, function: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        """Stand in for `graphs.capture_graph`: a replay runs `function` again."""

        def replay_graph() -> None:
            self._in_graph = True
            self.graphs.append(Work())
            with graphs.split_handler.set(lambda: self.graphs.append(Work())):
                function()
            self._in_graph = False

        return replay_graph, function()

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        name, flop_count = function.overloadpacket.__name__, 0
        if name == "convolution":  # half precision is very slow on a CPU, and only the shape matters
            source, weight = arguments[:2]
            shape = function(*pytree.tree_map_only(Tensor, lambda tensor: tensor.to("meta"), arguments)).shape
            result = torch.empty(shape, dtype=source.dtype, memory_format=torch.channels_last)
            flop_count = 2 * weight[0].numel() * (source if arguments[6] else result).numel()
        else:
            result = function(*arguments, **(options or {}))
        if not function.is_view and "empty" not in name and name not in ("_unsafe_view", "scalar_tensor"):
            self.add_launch(_get_sizes((arguments, result)), flop_count)
        return result


def _get_sizes(nested: Any) -> list[int]:
    """A broadcast axis is read once."""
    tensors = {id(leaf): leaf for leaf in pytree.tree_leaves(nested) if isinstance(leaf, Tensor)}.values()
    return [t.itemsize * math.prod(n for n, stride in zip(t.shape, t.stride(), strict=True) if stride) for t in tensors]


@contextmanager
def count_work() -> Iterator[WorkCounter]:
    """Inside the block, conditions on CPU tensors take the fused backend's path and give meaningless frames."""
    counter = WorkCounter()

    def load_fused_kernels(kernels: Sequence[object], device: torch.device) -> list[Callable[..., None]]:
        return [lambda *buffers: counter.add_launch(b.untyped_storage().nbytes() for b in buffers)] * len(kernels)

    replacements = (
        (acceleration, "_active", acceleration.Acceleration("cpu", "fused")),
        (ops, "launch_kernel", lambda name, *arguments: counter.add_launch(_get_sizes(arguments))),
        (program, "load_fused_kernels", load_fused_kernels),
        (graphs, "copy_tensors", lambda targets, sources: counter.add_launch(2 * target.nbytes for target in targets)),
        (graphs, "capture_graph", counter.capture),
        (graphs, "use_mixed_precision", lambda device: torch.autocast("cpu", torch.float16, cache_enabled=False)),
        (restorer, "AsyncReadback", lambda tensor: SimpleNamespace(values=[1.0] * len(tensor))),
    )
    with ExitStack() as stack:
        for module, name, replacement in replacements:
            stack.enter_context(mock.patch.object(module, name, replacement))
        yield stack.enter_context(counter)

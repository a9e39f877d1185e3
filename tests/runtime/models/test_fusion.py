"""Compares fused kernels with the torch code that they were traced from."""

import math
import random

import pytest
import torch
import torch.nn.functional as F

from runtime.geometry.equirect import wrap_columns
from runtime.models.cuda import graphs, launch, ops
from runtime.models.cuda.fusion import program
from runtime.models.cuda.fusion.kernel import get_buffer_indices
from runtime.models.cuda.fusion.program import FusedProgram
from runtime.models.cuda.fusion.tracer import Buffer, BufferView
from tests.runtime.models.emulation import activate_backend


def apply_elementwise_ops(x, y):
    softsign = (x / (x.abs() + 0.1)).addcmul(y, y[:1, :, :1], value=2).add(x[..., :1], alpha=0.5)
    activations = F.leaky_relu(x, 0.1) + F.silu(y) - x.sigmoid() * y.tanh() + (1 - x.square()).exp() + x.relu() ** 3
    roots = (x.abs() + 1).log() - (y * y + 1).rsqrt() + (y * y + 1).sqrt() * (x * x + 1) ** -2 + 1 / (2 + x.abs())
    selected = torch.where((x > 0) & ~(y < 0.3) | (x == y), x.clamp(-0.5, 0.5), y.clamp(min=0.2).maximum(-x))
    selected = selected + x.minimum(y)
    return softsign, activations, roots, torch.lerp(selected, x.hypot(y), 0.25), (x > y).float() + x.bool(), x > 0


def apply_view_ops(x, y):
    base = x * 2 + y
    packed = base.flatten(1, 2).unflatten(1, (-1, 2)).sum(2)
    slices = base.permute(0, 3, 1, 2)[:, 3::2] + 1, base.view(-1)[5:-7].view(-1, 4) - 1, base[1, :, 2].T
    return packed, *slices, base.flip(0, -1), x[0, 0, :2, :3] @ base[0, :3, 0]


def apply_layout_ops(x, y):
    parts = [part.to(memory_format=torch.channels_last) for part in (x + 1, y[:, :3] * x[:, 2:5], y.abs()[:, :5])]
    wrapped = wrap_columns(torch.cat(parts, 1), 2)
    return (
        wrapped,
        wrapped[..., 1:-3].contiguous(),
        torch.stack([x, -y], -2),
        torch.cat([x[:, 4:], x[:, :1], x[:, :1]], 1),
    )


def apply_resampling_ops(x, y):
    padded = F.pad(x + 1, (1, 2, 0, -1, 3, 0), value=2), F.pad(y * 2, (2, 1, 1, 3), mode="replicate")
    rearranged = F.pixel_shuffle(x - y, 2), F.pixel_unshuffle(x * y, 2), (x + y).roll(-2, 2), (x + y).repeat(2, 1, 1, 3)
    resized = F.interpolate(x - 1, (9, 37), mode="bilinear"), F.interpolate(y + 1, scale_factor=0.5, mode="bilinear")
    return *padded, *rearranged, *resized, F.avg_pool2d(x + y, 2), F.avg_pool2d(x, 3, 1, 1)


def apply_reductions(x, y):
    short_reductions = (
        (x * y).mean(1),
        x.sum((-1, 0), keepdim=True),
        (x[0, 0, 0] + 1).sum(),
        x.softmax(1),
        F.normalize(y),
    )
    normalised = F.layer_norm(x, x.shape[-1:], y[0, 0, 0], y[0, 0, 1])
    return (
        *short_reductions,
        normalised,
        torch.linalg.cross(x[..., :3], y[:1, ..., 3:6]),
        (x + y).mean(),
        x.flatten(1).softmax(1),
    )


def apply_convolutions(x, y):
    weights = torch.linspace(-1, 1, 20 * 72, device=x.device).mul(40).sin().view(20, 8, 3, 3) / 8
    bias = weights.flatten()[:20]
    wide = F.conv2d(x, weights, bias, padding=2, dilation=2).relu_()
    depthwise = F.conv2d(x + y, weights[:8, :1], bias[:8], 2, 1, groups=8)
    return (
        wide,
        depthwise,
        F.conv2d(y, weights[:5, :, :1, :1], bias[:5]),
        F.conv_transpose2d(wide, weights, bias[:8], 2),
    )


def apply_handwritten_kernel(x, y):
    return ops.apply_box_blur(x * y, 1, True) + x, ops.apply_box_blur(torch.ones_like(x), 1, True) * y


def apply_non_finite_constants(x, y):
    masked = torch.where(x > 0, y, -math.inf)
    return x.clamp(-math.inf, 0.5), (x.abs() + 1) * math.inf, masked.clamp(max=0), masked[:, :2].amax(1)


class CaseRunner:
    def run_all_cases(self, x, y):
        return [case(x, y) for case in CASES]


CASES = [
    apply_elementwise_ops,
    apply_view_ops,
    apply_layout_ops,
    apply_resampling_ops,
    apply_reductions,
    apply_convolutions,
    apply_handwritten_kernel,
    apply_non_finite_constants,
]


@pytest.mark.parametrize("size", [(6, 10), (112, 168)])  # for a large tensor, each thread computes several channels
def test_graphed_function_matches_torch_on_new_inputs(device, size, monkeypatch):
    activate_backend(device)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    run_all_cases = CaseRunner().run_all_cases
    graphed, inputs = (
        graphs.GraphedFunction(run_all_cases, full_precision=True),
        torch.randn(3, 2, 2, 8, *size).to(device),
    )
    actual = [graphed(*pair) for pair in inputs]
    torch.testing.assert_close(actual, [run_all_cases(*pair) for pair in inputs], atol=2e-4, rtol=1e-4)


def test_half_precision_is_read_and_written(device):
    x = torch.randn(1, 24, 96, 128, device=device).half().contiguous(memory_format=torch.channels_last)

    def compute_outputs():
        return x * 2, (x.float() + 1).contiguous(), x[:, 3:20, 1:] * x[:, :1, :1], x[:, ::2] + 1, x.float().sum(1)

    fused = FusedProgram(compute_outputs, [x])
    x.mul_(3)
    torch.testing.assert_close(fused.run(), compute_outputs())


def test_chain_fuses_to_one_kernel_without_constants_or_dead_operations(device):
    x = torch.randn(1, 3, 8, 8, device=device)

    def compute_chain():
        x.cumsum(1)
        return wrap_columns(x / (x.abs() + 1), 1).mean(1) * torch.arange(10, device=device).cos()

    assert len(FusedProgram(compute_chain, [x]).operations) == 1


def test_graph_split_keeps_its_position_among_the_operations(device):
    x = torch.randn(1, 3, 8, 8, device=device)

    def compute_with_split():
        total = x.cumsum(1)
        graphs.split_graph()
        return total * 2 + 1

    fused = FusedProgram(compute_with_split, [x])
    replay, output = graphs.capture_graph(fused.run)
    x.mul_(3)
    replay()
    assert [operation.function is graphs.split_graph for operation in fused.operations] == [False, True, False]
    torch.testing.assert_close(output, compute_with_split())


def test_in_place_update_of_a_slice_is_rejected():
    x = torch.ones(4)
    with pytest.raises(NotImplementedError, match="only the whole"):
        FusedProgram(lambda: (x + 1)[:2].mul_(2), [x])


def test_buffer_indices_address_a_view_in_any_layout():
    rng = random.Random(0)
    for _ in range(300):
        shape = [rng.randint(1, 4) for _ in range(4)]
        tensor = torch.arange(torch.Size(shape).numel()).view(shape)
        subset = tensor.view(-1, *rng.choice([shape[1:], shape[:1], shape[:2], shape[:0:-1]]))
        subset = subset[tuple(slice(rng.randrange(n), None, rng.randint(1, 2)) for n in subset.shape)].transpose(0, -1)
        tensor = tensor.permute(rng.sample(range(4), 4))
        view = BufferView(
            Buffer(tensor.shape, tensor.stride(), tensor.dtype), subset.shape, subset.stride(), subset.storage_offset()
        )
        variables = {
            f"i{axis}": i for axis, i in enumerate(torch.meshgrid(*map(torch.arange, subset.shape), indexing="ij"))
        }
        python_indices = (
            i.replace("(int)", "").replace("(unsigned)", "").replace("/", "//") for i in get_buffer_indices(view)
        )
        assert (tensor[tuple(eval(i, variables) for i in python_indices)] == subset).all()


def test_nvrtc_compiles_fused_kernels(emulator, monkeypatch):
    sources, load = [], program.load_fused_kernels
    monkeypatch.setattr(
        program, "load_fused_kernels", lambda kernels, device: sources.extend(dict(kernels)) or load(kernels, device)
    )
    x, y = torch.randn(2, 2, 8, 112, 168)
    FusedProgram(
        lambda: [case(x, y) for case in CASES] + [(x.half() * 2).to(memory_format=torch.channels_last)], [x, y]
    )
    assert {launch.compile_cubin(source, (7, 5))[:4] for source in sources} == {b"\x7fELF"}


def test_copy_tensors_handles_any_size_alignment_and_layout(device):
    memory = torch.randn(9000, device=device)
    sources = [memory[:4099], memory[1:50], memory[::2], memory[:7] > 0, *memory[:70].split(1)]
    targets = [torch.zeros_like(source) for source in sources]
    launch.copy_tensors(targets, sources)
    assert all(map(torch.equal, targets, sources, strict=True))

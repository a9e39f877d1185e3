"""C code for one element of each operation's result. All values are floats, and the element's indices are i0, i1 …"""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from runtime.models.cuda.fusion.rewrites import MAX_REDUCTION_TERMS, is_small_convolution
from runtime.models.cuda.fusion.tracer import BufferView, TracedOperation

C_TYPES = {torch.float32: "float", torch.float16: "Half", torch.bool: "bool"}

# The placeholders are the parameter names in torch's schemas.
_ELEMENTWISE_TEMPLATES = {
    "_to_copy": "{self}",
    "abs": "fabsf({self})",
    "add": "{self} + {alpha} * {other}",
    "addcmul": "{self} + {value} * {tensor1} * {tensor2}",
    "bitwise_and": "{self} && {other}",
    "bitwise_not": "!{self}",
    "bitwise_or": "{self} || {other}",
    "clamp": "fminf(fmaxf({self}, {min}), {max})",
    "clamp_min": "fmaxf({self}, {min})",
    "clone": "{self}",
    "div": "{self} / {other}",
    "eq": "{self} == {other}",
    "exp": "expf({self})",
    "gt": "{self} > {other}",
    "hypot": "hypotf({self}, {other})",
    "leaky_relu": "{self} * ({self} > 0 ? 1 : {negative_slope})",
    "lerp": "{self} + {weight} * ({end} - {self})",
    "log": "logf({self})",
    "lt": "{self} < {other}",
    "maximum": "fmaxf({self}, {other})",
    "minimum": "fminf({self}, {other})",
    "mul": "{self} * {other}",
    "neg": "-{self}",
    "pow": "raise_to_power({self}, {exponent})",
    "reciprocal": "1 / {self}",
    "relu": "fmaxf({self}, 0)",
    "rsqrt": "1 / sqrtf({self})",
    "rsub": "{other} - {alpha} * {self}",
    "sigmoid": "1 / (1 + expf(-{self}))",
    "silu": "{self} / (1 + expf(-{self}))",
    "sqrt": "sqrtf({self})",
    "sub": "{self} - {alpha} * {other}",
    "tanh": "tanhf({self})",
    "where": "{condition} ? {self} : {other}",
}
_DEFAULT_BOUNDS = {"min": -math.inf, "max": math.inf}


@dataclass
class Expression:
    """The body of a C function that computes one element of a result of `shape`."""

    shape: tuple[int, ...]
    body: str = ""  # in which $k(…) reads operand k
    read_counts: dict[BufferView, float] = field(default_factory=dict)  # each operand's reads per result element
    is_elementwise: bool = False

    @property
    def indices(self) -> list[str]:
        """The names of the element's indices, one for each axis."""
        return [f"i{axis}" for axis in range(len(self.shape))]

    def emit_read(self, view: BufferView, indices: Sequence[str], read_count: float = 1) -> str:
        """Return code that reads `view` at `indices`, with broadcasting. It runs `read_count` times per element."""
        self.read_counts[view] = max(read_count, self.read_counts.get(view, 0))
        aligned = zip(indices[len(indices) - len(view.shape) :], view.shape, strict=True)
        return f"${list(self.read_counts).index(view)}({', '.join(i if size > 1 else '0' for i, size in aligned)})"

    def replace_index(self, axis: int, template: str) -> list[str]:
        """Return `indices` with that of `axis` replaced by `template`, in which @ stands for the original."""
        indices = self.indices
        indices[axis] = template.replace("@", indices[axis])
        return indices


def build_expression(operation: TracedOperation) -> Expression | None:
    """Return the expression for `operation`, or None if it must run as its own kernel."""
    buffers = [*operation.results, *(view.buffer for view in operation.operands)]
    if not operation.is_torch_operator or any(buffer.dtype not in C_TYPES for buffer in buffers):
        return None
    function: Any = operation.function
    name = function.overloadpacket.__name__
    arguments = {parameter.name: parameter.default_value for parameter in function._schema.arguments}
    arguments |= dict(zip(arguments, operation.arguments, strict=False)) | operation.keyword_arguments
    expression = Expression(operation.results[0].shape)
    if name in _ELEMENTWISE_TEMPLATES and not arguments.get("rounding_mode"):
        expression.body = _emit_elementwise(expression, _ELEMENTWISE_TEMPLATES[name], arguments)
        expression.is_elementwise = True
    elif name in _EMITTERS:
        expression.body = _EMITTERS[name](expression, *arguments.values())
    return expression if expression.body else None


def _format_float(value: float) -> str:
    """Format `value` as a C float. C has no literal for infinity or NaN, so those are given by their bits."""
    single = ctypes.c_float(value)
    if math.isfinite(single.value):
        return f"({float(value)!r}f)"
    return f"__uint_as_float({ctypes.c_uint32.from_buffer(single).value:#x}u)"


def _emit_elementwise(expression: Expression, template: str, arguments: dict[str, Any]) -> str:
    used = {
        name: _DEFAULT_BOUNDS[name] if x is None else x for name, x in arguments.items() if f"{{{name}}}" in template
    }
    values = (
        expression.emit_read(x, expression.indices) if isinstance(x, BufferView) else _format_float(x)
        for x in used.values()
    )
    declarations = "".join(f"float {name}_ = {value}; " for name, value in zip(used, values, strict=True))
    return f"{declarations}return {template.format(**{name: f'{name}_' for name in used})};"


def _emit_loop(
    counts: Sequence[int], term: str, result: str = "total", initial: str = "0", update: str = "total + x"
) -> str:
    """Return code that folds `term`, as x, into `total` over the indices k0, k1 …, or "" if the loop is too long."""
    if math.prod(counts) > MAX_REDUCTION_TERMS:
        return ""
    loops = "".join(f"UNROLLED for (int k{i} = 0; k{i} < {count}; k{i}++) " for i, count in enumerate(counts))
    return f"float total = {initial}; {loops}{{ float x = {term}; total = {update}; }} return {result};"


def _emit_reduction(
    expression: Expression, x: BufferView, axes: Sequence[int] | None, result: str = "total", **loop_options: str
) -> str:
    """In `result`, {n} stands for the number of terms."""
    all_axes = range(len(x.shape))
    axes = [all_axes[axis] for axis in axes] if axes and x.shape else list(all_axes)
    counts, outer_indices = [x.shape[axis] for axis in axes], expression.indices
    if len(outer_indices) < len(all_axes):
        for axis in sorted(axes):
            outer_indices.insert(axis, "")
    indices = [f"k{axes.index(axis)}" if axis in axes else outer_indices[axis] for axis in all_axes]
    term = expression.emit_read(x, indices, math.prod(counts))
    return _emit_loop(counts, term, result.format(n=math.prod(counts)), **loop_options)


def _emit_sum(expression: Expression, x: BufferView, *options: Any) -> str:
    return _emit_reduction(expression, x, options[0] if options[1:] else None)


def _emit_mean(expression: Expression, x: BufferView, *options: Any) -> str:
    return _emit_reduction(expression, x, options[0] if options[1:] else None, "total / {n}")


def _emit_maximum(expression: Expression, x: BufferView, axes: Sequence[int], *_: Any) -> str:
    return _emit_reduction(expression, x, axes, initial=_format_float(-math.inf), update="fmaxf(total, x)")


def _emit_norm(expression: Expression, x: BufferView, order: float, axes: Sequence[int] | None, *_: Any) -> str:
    return _emit_reduction(expression, x, axes, "sqrtf(total)", update="total + x * x") if order == 2 else ""


def _emit_concatenation(expression: Expression, parts: Sequence[BufferView], axis: int) -> str:
    axis, largest = axis % len(expression.shape), max(parts, key=lambda part: part.size)
    # Slices of one tensor, as in circular padding, differ only in their index, so they need one read and no branch.
    shifts = [(part.offset - largest.offset) / max(largest.strides[axis], 1) for part in parts]
    are_slices = all(
        (part.buffer, part.strides) == (largest.buffer, largest.strides)
        and shift in range(largest.shape[axis] - part.shape[axis] + 1)
        for part, shift in zip(parts, shifts, strict=True)
    )
    branches, start = [], 0
    for part, shift in zip(parts, shifts, strict=True):
        branch = f"i{axis} - {start} + {int(shift)}"
        if not are_slices:
            fraction = part.size / math.prod(expression.shape)
            branch = expression.emit_read(part, expression.replace_index(axis, f"@ - {start}"), fraction)
        start += part.shape[axis]
        branches.append(f"i{axis} < {start} ? {branch} : " if start < expression.shape[axis] else branch)
    selection = "".join(branches)
    if are_slices:
        selection = expression.emit_read(largest, expression.replace_index(axis, selection))
    return f"return {selection};"


def _emit_bounded_read(
    expression: Expression, x: BufferView, indices: Sequence[str], fill_value: float, read_count: float = 1
) -> str:
    checks = " && ".join(f"(unsigned)({i}) < {size}" for i, size in zip(indices, x.shape, strict=True) if " - " in i)
    return f"({checks or 'true'} ? {expression.emit_read(x, indices, read_count)} : {_format_float(fill_value)})"


def _emit_constant_padding(expression: Expression, x: BufferView, padding: Sequence[int], value: float) -> str:
    indices = expression.indices
    for axis, (before, after) in enumerate(zip(padding[::2], padding[1::2], strict=True), 1):
        indices[-axis] += f" - ({before})" if before or after else ""
    return f"return {_emit_bounded_read(expression, x, indices, value, x.size / math.prod(expression.shape))};"


def _emit_replication_padding(expression: Expression, x: BufferView, padding: Sequence[int]) -> str:
    *outer, row, column = expression.indices
    row = f"clamp_index({row} - {padding[2]}, {x.shape[-2]})"
    column = f"clamp_index({column} - {padding[0]}, {x.shape[-1]})"
    return f"return {expression.emit_read(x, [*outer, row, column])};"


def _emit_average_pooling(
    expression: Expression, x: BufferView, kernel: list[int], stride: list[int], padding: list[int], *options: Any
) -> str:
    ceil_mode, _, divisor = options
    if any(padding) or ceil_mode or divisor:
        return ""
    (*outer, row, column), (height, width), stride = expression.indices, (kernel[0], kernel[-1]), stride or kernel
    indices = [*outer, f"{stride[0]} * {row} + k0", f"{stride[-1]} * {column} + k1"]
    return _emit_loop([height, width], expression.emit_read(x, indices, height * width), f"total / {height * width}")


def _emit_pixel_shuffle(expression: Expression, x: BufferView, factor: int) -> str:
    indices = ["i0", f"(i1 * {factor} + i2 % {factor}) * {factor} + i3 % {factor}", f"i2 / {factor}", f"i3 / {factor}"]
    return f"return {expression.emit_read(x, indices)};"


def _emit_pixel_unshuffle(expression: Expression, x: BufferView, factor: int) -> str:
    row, column = f"i2 * {factor} + i1 / {factor} % {factor}", f"i3 * {factor} + i1 % {factor}"
    return f"return {expression.emit_read(x, ['i0', f'i1 / {factor * factor}', row, column])};"


def _emit_bilinear_resize(
    expression: Expression, x: BufferView, size: Sequence[int], align_corners: bool, *scales: float | None
) -> str:
    if align_corners:
        return ""
    # For each axis k, j{k} is the first tap and p{k} is the weight of the second.
    coordinates = "".join(
        f"float p{k} = fmaxf(((float)i{2 + k} + 0.5f) * {_format_float(1 / scale if scale else old / new)} - 0.5f, 0); "
        f"int j{k} = (int)p{k}; p{k} -= j{k}; "
        for k, (old, new, scale) in enumerate(zip(x.shape[2:], size, scales, strict=True))
    )
    indices = ["i0", "i1", f"clamp_index(j0 + k0, {x.shape[2]})", f"clamp_index(j1 + k1, {x.shape[3]})"]
    tap = expression.emit_read(x, indices, 4)
    return coordinates + _emit_loop([2, 2], f"(k0 ? p0 : 1 - p0) * (k1 ? p1 : 1 - p1) * {tap}")


def _emit_convolution(
    expression: Expression, x: BufferView, weight: BufferView, bias: BufferView | None, *options: Any
) -> str:
    stride, padding, dilation, transposed, _, groups = options
    if bias or transposed or not is_small_convolution(weight.shape):
        return ""
    (out_channels, in_channels, height, width), term_count = weight.shape, weight.size // weight.shape[0]
    coordinates = [
        f"i{2 + k} * {stride[-k]} + k{k} * {dilation[-k]}" + (f" - {padding[-k]}" if padding[-k] else "")
        for k in (0, 1)
    ]
    is_depthwise = out_channels == groups and in_channels == 1
    channel = "i1" if is_depthwise else f"i1 / {out_channels // groups} * {in_channels} + k2"
    value = _emit_bounded_read(expression, x, ["i0", channel, *coordinates], 0, term_count)
    coefficient = expression.emit_read(weight, ["i1", "k2", "k0", "k1"], term_count)
    return _emit_loop([height, width, in_channels], f"{value} * {coefficient}")


def _emit_matrix_product(expression: Expression, a: BufferView, b: BufferView) -> str:
    term_count = a.shape[1]
    left, right = expression.emit_read(a, ["i0", "k0"], term_count), expression.emit_read(b, ["k0", "i1"], term_count)
    return _emit_loop([term_count], f"{left} * {right}") if is_small_convolution((*a.shape, 1, 1)) else ""


def _emit_flip(expression: Expression, x: BufferView, axes: Sequence[int]) -> str:
    indices = expression.indices
    for axis in axes:
        indices[axis] = f"{x.shape[axis] - 1} - {indices[axis]}"
    return f"return {expression.emit_read(x, indices)};"


def _emit_roll(expression: Expression, x: BufferView, shifts: Sequence[int], axes: Sequence[int]) -> str:
    if len(axes) != 1:
        return ""
    size = x.shape[axes[0]]
    indices = expression.replace_index(axes[0], f"(@ + {-shifts[0] % size}) % {size}")
    return f"return {expression.emit_read(x, indices)};"


def _emit_cross_product(expression: Expression, a: BufferView, b: BufferView, axis: int) -> str:
    a1, a2, b1, b2 = (
        expression.emit_read(x, expression.replace_index(axis, f"(@ + {k}) % 3"), 2) for x in (a, b) for k in (1, 2)
    )
    return f"return {a1} * {b2} - {a2} * {b1};"


def _emit_repeat(expression: Expression, x: BufferView, counts: Sequence[int]) -> str:
    axes = zip(expression.indices, expression.shape, counts, strict=True)
    return f"return {expression.emit_read(x, [f'{i} % {size // count}' for i, size, count in axes])};"


# Each takes the expression and the operator's arguments, and returns the body, or "" for an unsupported case.
_EMITTERS: dict[str, Callable[..., str]] = {
    "amax": _emit_maximum,
    "avg_pool2d": _emit_average_pooling,
    "cat": _emit_concatenation,
    "constant_pad_nd": _emit_constant_padding,
    "convolution": _emit_convolution,
    "flip": _emit_flip,
    "linalg_cross": _emit_cross_product,
    "linalg_vector_norm": _emit_norm,
    "mean": _emit_mean,
    "mm": _emit_matrix_product,
    "pixel_shuffle": _emit_pixel_shuffle,
    "pixel_unshuffle": _emit_pixel_unshuffle,
    "repeat": _emit_repeat,
    "replication_pad2d": _emit_replication_padding,
    "roll": _emit_roll,
    "sum": _emit_sum,
    "upsample_bilinear2d": _emit_bilinear_resize,
}

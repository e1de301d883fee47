"""A numba type for several doubles that are computed on at once.

The compiler's own vectoriser gives up on loops whose inner bounds (inputs, classes) are known only at run
time, and leaves ``exp`` scalar. With `Lanes`, one loop serves every shape of problem and still fills the
vector registers. LLVM splits a value over as many registers as the processor needs.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from probsurf.runtime.jit import HAS_WIDE_REGISTERS, inlined

# Several registers at once, as many as fit: independent work hides the latency of each step.
WIDTH = 64 if HAS_WIDE_REGISTERS else 16


class Lanes(types.Type):
    """The type of `width` doubles."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, kind, types.float64), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.width)(None))


def _lanewise(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Define `function` on lanes, and on lanes mixed with numbers."""

    def result(*kinds: Any) -> Lanes | None:
        return next((kind for kind in kinds if isinstance(kind, Lanes)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, signature.return_type) for pair in pairs))

    if arity == 1:
        type_callable(function)(lambda _: lambda a: result(a))
        lower_builtin(function, Lanes)(lower)
    else:
        type_callable(function)(lambda _: lambda a, b: result(a, b))
        for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
            lower_builtin(function, *kinds)(lower)


def _call_llvm(name: str, builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{value.type.count}f64")
    return builder.call(function, [value])


def _exponent_from_low_bits(builder: Any, value: Any) -> Any:
    integers = ir.VectorType(ir.IntType(64), value.type.count)
    return builder.bitcast(builder.shl(builder.bitcast(value, integers), integers(52)), value.type)


def _exponent_to_low_bits(builder: Any, value: Any) -> Any:
    """Return 2⁵² plus the biased exponent of a positive number."""
    integers = ir.VectorType(ir.IntType(64), value.type.count)
    exponent = builder.lshr(builder.bitcast(value, integers), integers(52))
    return builder.bitcast(builder.or_(exponent, integers((1023 + 52) << 52)), value.type)


def _placeholder() -> Callable[..., Any]:
    """Return a new name for an operation that exists in compiled code alone."""
    return lambda *_: NotImplemented


sqrt, maximum, minimum, equal, _power_of_two, _exponent = (_placeholder() for _ in range(6))

_FUSE = ("contract",)
_lanewise(operator.add, 2, lambda b, x, y: b.fadd(x, y, flags=_FUSE))
_lanewise(operator.sub, 2, lambda b, x, y: b.fsub(x, y, flags=_FUSE))
_lanewise(operator.mul, 2, lambda b, x, y: b.fmul(x, y, flags=_FUSE))
_lanewise(operator.truediv, 2, lambda b, x, y: b.fdiv(x, y))
_lanewise(operator.neg, 1, lambda b, x: b.fneg(x))
_lanewise(abs, 1, lambda b, x: _call_llvm("fabs", b, x))
_lanewise(sqrt, 1, lambda b, x: _call_llvm("sqrt", b, x))
_lanewise(maximum, 2, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_lanewise(minimum, 2, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
_lanewise(equal, 2, lambda b, x, y: b.select(b.fcmp_ordered("==", x, y), x.type(1.0), x.type(0.0)))
_lanewise(_power_of_two, 1, _exponent_from_low_bits)
_lanewise(_exponent, 1, _exponent_to_low_bits)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: Lanes) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(lanes).as_pointer())


def loader(width: int) -> Any:
    """Return ``load(array, offset)``, which reads `width` doubles from a flat position, unchecked."""

    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.load(
                _address(context, builder, array, values[0], values[1], Lanes(width)), align=8
            )

        return Lanes(width)(array, types.intp), emit

    return load


load = loader(WIDTH)


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write lanes at a flat position of an array of doubles, unchecked."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], lanes), align=8)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Return the sum over the lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), values[0].type])
        add = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{lanes.width}f64"
        )
        return builder.call(add, [ir.DoubleType()(0.0), values[0]], fastmath=("reassoc",))

    return types.float64(lanes), emit


@inlined
def aligned_zeros(size: int) -> np.ndarray:
    """Return scratch space that starts on a cache line: a load that straddles two costs double."""
    space = np.zeros(size + 8)
    skip = (64 - np.intp(space.ctypes.data) % 64) // 8
    return space[skip : skip + size]


# (2^r − 1) / r on [−½, ½]. Leaving the 1 out of the fit makes exp(0) exactly 1.
_C = tuple(
    np.polynomial.Chebyshev.interpolate(lambda r: np.expm1(r * np.log(2)) / r, 9, domain=(-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef
)
_LOG2_E = float(np.log2(np.e))
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves the nearest integer, biased, in the low bits


@inlined
def exp(x: Any) -> Any:
    """Return exp(x) for x < 709: within 1e-13 of itself, and exactly 0 below −709."""
    t = maximum(x * _LOG2_E, -1023.0)
    rounded = t + _ROUNDER
    r = t - (rounded - _ROUNDER)
    s = r * r  # even and odd terms apart: two short chains of dependent steps, not one long one
    even = _C[0] + s * (_C[2] + s * (_C[4] + s * (_C[6] + s * _C[8])))
    odd = _C[1] + s * (_C[3] + s * (_C[5] + s * (_C[7] + s * _C[9])))
    return (1.0 + r * even + s * odd) * _power_of_two(rounded)


_LOG_2, _ROOT_2 = float(np.log(2)), float(np.sqrt(2))


@inlined
def log(x: Any) -> Any:
    """Return log(x) for x from 1e-300 to 1e300, to rounding."""
    exponent = _exponent(x * _ROOT_2) - (2.0**52 + 1023)
    mantissa = x * _power_of_two(_ROUNDER - exponent)  # from √½ to √2
    r = (mantissa - 1.0) / (mantissa + 1.0)  # the logarithm is 2 artanh(r)
    s = r * r
    t = s * s
    even = 1.0 + t * (1 / 5 + t * (1 / 9 + t * (1 / 13 + t * (1 / 17))))
    odd = 1 / 3 + t * (1 / 7 + t * (1 / 11 + t * (1 / 15 + t * (1 / 19))))
    return exponent * _LOG_2 + 2.0 * r * (even + s * odd)


@inlined
def log1p(x: Any) -> Any:
    """Return log(1 + x), putting back what the sum rounds away."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded

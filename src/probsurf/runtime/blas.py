"""SciPy's BLAS and LAPACK, for compiled code. Each routine takes its Fortran arguments in order.

numba's own ``np.dot`` allocates its result and knows nothing of triangles. These work in place on part of an array:
pass ``matrix[offset:]`` and a leading dimension. They are linked by name, so their callers can be cached.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# Fortran's one-letter options, as character codes
LOWER = LEFT = ord("L")
RIGHT, UPPER, PLAIN, TRANSPOSED, NOT_UNIT = map(ord, "RUNTN")

_SCALARS = {"c": types.uint8, "i": types.int32, "d": types.float64}


def _routine(library: str, name: str, kinds: str) -> Any:
    """Return a routine whose arguments are, by letter, characters, integers, doubles or arrays."""
    symbol = f"probsurf_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def call(_: Any, *arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            pointers = []
            for kind, given, value in zip(
                kinds, arguments, cgutils.unpack_tuple(builder, values[0]), strict=True
            ):
                if kind == "a":
                    pointer = context.make_array(given)(context, builder, value).data
                else:
                    pointer = cgutils.alloca_once_value(
                        builder, context.cast(builder, value, given, _SCALARS[kind])
                    )
                pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
            signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(kinds))
            builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), pointers)

        return types.void(types.StarArgTuple.from_types(arguments)), emit

    return intrinsic(call)


gemm = _routine("blas", "dgemm", "cciiidaiaidai")
gemv = _routine("blas", "dgemv", "ciidaiaidai")
symm = _routine("blas", "dsymm", "cciidaiaidai")
syrk = _routine("blas", "dsyrk", "cciidaidai")
trmm = _routine("blas", "dtrmm", "cccciidaiai")
potrf = _routine("lapack", "dpotrf", "ciaia")
trtri = _routine("lapack", "dtrtri", "cciaia")
lauum = _routine("lapack", "dlauum", "ciaia")

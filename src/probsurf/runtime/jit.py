"""How functions are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# numba keys its cache on the file that defines a function, not on the files of the functions that it
# calls. These files are called from others, so their digest joins every cache entry's name.
_SHARED_FILES = (
    "runtime/jit.py",
    "runtime/blas.py",
    "runtime/lanes.py",
    "latent/likelihood.py",
    "latent/solver/cholesky.py",
    "sums/kernels.py",
    "posterior/special.py",
    "partition/certify.py",
    "partition/collapsed.py",
    "partition/likelihood.py",
    "partition/packets.py",
    "partition/sharpening.py",
)
_PACKAGE = Path(__file__).parents[1]
_DIGEST = hashlib.sha256(b"".join((_PACKAGE / name).read_bytes() for name in _SHARED_FILES)).hexdigest()[:8]

HAS_WIDE_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """numba's cache on disk, which only saves time, and so is never a reason to fail."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return compiled code, or None. A damaged entry is cleared, and can raise nearly anything."""
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        """Keep compiled code, unless the disk is full or a damaged entry could not be cleared."""
        with suppress(Exception):
            super().save_overload(signature, code)


def compiled(function: F) -> F:
    """Compile on first call, without the GIL, cached on disk if any cache folder is writable."""
    function.__qualname__ += f"_{_DIGEST}_{HAS_WIDE_REGISTERS:d}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # there is no such folder
        dispatcher._cache = _Cache(function)  # as cache=True does, which takes no class
    return dispatcher


def subroutine(function: F) -> F:
    """Let compiled code call a function, which stays plain Python for other callers."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: F) -> F:
    """Like `subroutine`, for the inside of a hot loop, where a call would spill the registers."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)

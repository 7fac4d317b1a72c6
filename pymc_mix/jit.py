"""How the package's hot loops are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

SOURCE_VERSION = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
)
"""Changes with any source file. Numba and PyTensor do not notice that a callee has changed."""

_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    function.__qualname__ += f"_{SOURCE_VERSION:x}"  # names the cache file
    njit = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return cast(F, njit(function))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, or that allocates."""
    return _compile(function, _nrt=True, fastmath=False)


def inner[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call, and that neither allocates nor returns arrays.

    It needs no Python wrapper, which is slow to compile, and counts no references. It is always
    inlined, since passing tuples of arrays costs more than most such functions do.
    """
    return _compile(function, **_INNER, fastmath=False, forceinline=True)


def summing[F: Callable[..., Any]](function: F) -> F:
    """Compile an `inner` function whose sums may be reordered, so that they vectorise.

    All others round as written, so a stored forest predicts the same bits in every process.
    """
    return _compile(function, **_INNER, fastmath={"reassoc", "contract"})


def kernel_seed(rng: np.random.Generator) -> int:
    """Draw the seed for one call of a kernel, which passes it to ``np.random.seed``.

    In a kernel, ``np.random`` is numba's own generator, not NumPy's global one. A `Generator`
    argument would be neater, but Ctrl-C crashes the interpreter if it lands while numba unpacks it.
    """
    return int(rng.random() * 2**32)


def first_cause(error: BaseException) -> BaseException:
    """Return the exception behind a SystemError.

    Numba wraps a Ctrl-C that lands as a function returns, and PyMC would then drop the draws.
    """
    return error if error.__cause__ is None else first_cause(error.__cause__)

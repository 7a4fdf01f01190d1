"""Steers glibc's allocator, whose defaults suit neither training nor long predictions on a CPU."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}
# Where glibc's own tuning, which any mallopt call ends, would have settled.
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_MAX: 2**16, _MMAP_THRESHOLD: 2**25}


def keep_freed_memory(is_kept: bool) -> None:
    """Each training step frees and allocates the same large tensors. Giving them back to the kernel, and
    faulting the pages in again, would cost a sixth of the step."""
    if _GLIBC is not None:
        for option, value in (_KEEPING if is_kept else _USUAL).items():
            _GLIBC.mallopt(option, value)
    if not is_kept:
        return_freed_memory()


def return_freed_memory() -> None:
    """Gives back the holes that tensors of ever new sizes leave, which would grow with the input."""
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)

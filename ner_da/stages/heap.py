"""Keeps freed memory in the process while a CPU trains.

Every step frees and allocates the same large tensors. glibc would return them to the kernel each time, and
faulting the pages back in costs a sixth of the step.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_MAX: 2**16}
_MMAP_THRESHOLD = {-3: 2**25}  # Where glibc's own tuning, which any mallopt call ends, would have settled.


def keep_freed_memory(is_kept: bool) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in ((_KEEPING if is_kept else _USUAL) | _MMAP_THRESHOLD).items():
            libc.mallopt(option, value)
        if not is_kept:
            libc.malloc_trim(0)

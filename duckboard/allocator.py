"""Makes glibc give freed memory back. With another libc, these do nothing."""

import contextlib

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BYTES = 512 * 1024  # far more than a policy's step allocates


def release_memory() -> None:
    """glibc keeps the pages of freed sessions until it is asked for them."""
    _call_libc("malloc_trim", 0)


def release_large_blocks_at_once() -> None:
    """Otherwise each thread's heap stays as large as the largest model or recording it has held."""
    _call_libc("mallopt", _M_MMAP_THRESHOLD, _LARGE_BYTES)
    _call_libc("mallopt", _M_TRIM_THRESHOLD, _LARGE_BYTES)


def _call_libc(name: str, *arguments: int) -> None:
    with contextlib.suppress(ImportError, OSError, AttributeError, TypeError):
        import ctypes

        getattr(ctypes.CDLL(None), name)(*arguments)

"""What suits a device."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, TypeVar

import torch
from torch import Tensor

from lit_adv.errors import UserError

Answer = TypeVar("Answer")
OUT_OF_MEMORY = "The device has too little free memory for one image.\nFree some, or use a smaller model or image size."
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3
_MOST_HALVINGS = 9
_halvings = 0  # A process works on one device, so all its batches shrink together.


def images_at_once(device: torch.device, size: tuple[int, int], dtype: torch.dtype = torch.float32) -> int:
    """How many images to give a model in a call.

    A CPU gains little from more than 20 at 224 px in float32. A GPU gets a power of two, so that shapes recur.
    """
    _keep_freed_memory()
    at_224 = 20
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        at_224 = 2 ** ((torch.cuda.mem_get_info(device)[0] + cached) // 2**29).bit_length()
    return fitting(min(256, at_224 * 224 * 224 * 4 // (size[0] * size[1] * dtype.itemsize)))


def fitting(count: int) -> int:
    """`count`, halved for each time that memory has run out."""
    return 1 if _halvings == _MOST_HALVINGS else max(1, count >> _halvings)


def halve_batches() -> None:
    global _halvings
    if _halvings == _MOST_HALVINGS:
        raise UserError(OUT_OF_MEMORY)
    _halvings += 1


def restore_batches() -> None:
    global _halvings
    _halvings = 0


def in_batches(work: Callable[[Any], Answer], items: Any, at_once: int) -> Iterator[Answer]:
    """`work` on each slice of `items`. One that runs out of memory is repeated in halves."""
    first = 0
    while first < len(items):
        try:
            answer = work(items[first : first + at_once])
        except torch.OutOfMemoryError:
            halve_batches()
            at_once = max(1, at_once // 2)
        else:
            first += at_once
            yield answer


@cache
def _keep_freed_memory() -> None:
    """glibc would hand a step's activations back to the system, and fault them in again in the next."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TOP_PAD, 512 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # Where it would have moved by itself, which the first call stops.


def constant(values: tuple[Any, ...], like: Tensor) -> Tensor:
    """`like.new_tensor(values)`, which must not be changed. Copying it to a GPU each time would stall the queue."""
    return _constant(values, like.device, like.dtype)


@lru_cache(maxsize=256)
@torch.inference_mode(False)  # The cached tensor must serve later calls that need gradients.
def _constant(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor(values, device=device, dtype=dtype)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()

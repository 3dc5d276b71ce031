"""What suits a device."""

import torch


def images_at_once(device: torch.device, size: tuple[int, int]) -> int:
    """How many images to give a model in a call.

    On a CPU, more than 10 at 224 px push a ResNet's activations past 32 MB, which the allocator then maps afresh
    in every call. That costs a sixth of the speed.
    """
    at_224 = 10
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        at_224 = (torch.cuda.mem_get_info(device)[0] + cached) // 2**28
    return max(1, min(256, at_224 * 224 * 224 // (size[0] * size[1])))


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()

"""Random streams that are named, not shared, so that no result depends on order or on the global state."""

import hashlib

import torch


def stable_hash(*names: object) -> int:
    """A 64-bit number that is the same in every process and on every machine."""
    return int.from_bytes(hashlib.sha256(ascii(names).encode()).digest()[:8])


def generator_for(*names: object, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(stable_hash(*names))

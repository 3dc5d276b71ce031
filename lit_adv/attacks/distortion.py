"""How far an attacked picture is from its original."""

from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from lit_adv.data.images import quantise
from lit_adv.models.scoring import without_tf32

_SSIM_WINDOW = 11


def distortion(clean: Tensor, attacked: Tensor) -> dict[str, float | None]:
    """L2, PSNR and SSIM of two pictures (3, H, W) in 8 bits. One that is undefined, or infinite, is None."""
    pair = quantise(attacked)[None], quantise(clean)[None]
    l2 = float((pair[0] - pair[1]).double().norm())
    psnr = float(peak_signal_noise_ratio(*pair, data_range=1.0)) if l2 else None
    with without_tf32():
        has_room = min(clean.shape[1:]) >= _SSIM_WINDOW
        ssim = structural_similarity_index_measure(*pair, data_range=1.0) if has_room else None
    return {"l2": l2, "psnr": psnr, "ssim": float(ssim) if isinstance(ssim, Tensor) else None}

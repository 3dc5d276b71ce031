"""How far an attacked picture is from its original."""

from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from lit_adv.data.images import quantise

_SSIM_WINDOW = 11


def distortion(clean: Tensor, attacked: Tensor) -> dict[str, float | None]:
    """L2, PSNR and SSIM of two pictures (3, H, W) in 8 bits. One that is undefined, or infinite, is None."""
    pair = quantise(attacked)[None].cpu(), quantise(clean)[None].cpu()
    l2 = float((pair[0] - pair[1]).double().norm())
    psnr = float(peak_signal_noise_ratio(*pair, data_range=1.0)) if l2 else None
    ssim = structural_similarity_index_measure(*pair, data_range=1.0) if min(clean.shape[1:]) >= _SSIM_WINDOW else None
    return {"l2": l2, "psnr": psnr, "ssim": float(ssim) if isinstance(ssim, Tensor) else None}

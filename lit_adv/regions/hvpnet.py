"""HVPNet (Liu et al., 2021), the paper's saliency network. The attribute names are those of the official weights."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (16, 32, 64, 128)
_REPEATS = (1, 3, 5)  # Of the HVP module, in stages 2 to 4.


class HVPNet(nn.Module):
    """From normalised RGB (count, 3, H, W) to the probability (count, 1, H, W) that a pixel is salient."""

    def __init__(self) -> None:
        super().__init__()
        stages: dict[str, nn.Module] = {}
        for stage, (before, width) in enumerate(zip((3, *_WIDTHS), _WIDTHS, strict=False), 1):
            stages[f"level{stage}_0"] = _Downsample(before, width)
            stages[f"level{stage}"] = _body(stage, width)
            stages[f"branch{stage}"] = _conv(width, width, 1)
            stages[f"br{stage}"] = nn.Sequential(nn.BatchNorm2d(width), nn.PReLU(width))
            # Only the first head gives the result. The others guided training.
            self.add_module(f"classifier{stage}", nn.Sequential(nn.Identity(), _conv(width, 1, 1)))
        self.backbone = nn.ModuleDict(stages)
        for stage, width in enumerate(_WIDTHS[:-1], 1):
            self.add_module(f"up{stage}_conv{stage + 1}", _Narrow(2 * width, width))
            self.add_module(f"up{stage}_conv{stage}", _conv(width, width, 1))
            self.add_module(f"up{stage}_bn{stage}", nn.BatchNorm2d(width))
            self.add_module(f"up{stage}_act", nn.PReLU(width))

    def forward(self, images: Tensor) -> Tensor:
        layer, x, skips = self.get_submodule, images, {}
        for stage in (1, 2, 3, 4):
            x = self.backbone[f"level{stage}_0"](x)
            x = self.backbone[f"branch{stage}"](x) + self.backbone[f"level{stage}"](x)
            x = skips[stage] = self.backbone[f"br{stage}"](x)
        for stage in (3, 2, 1):
            skip = layer(f"up{stage}_bn{stage}")(layer(f"up{stage}_conv{stage}")(skips[stage]))
            x = layer(f"up{stage}_act")(layer(f"up{stage}_conv{stage + 1}")(_resized(x, skip)) + skip)
        return _resized(layer("classifier1")(x).sigmoid(), images)


def _resized(x: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(x, like.shape[2:], mode="bilinear")


def _conv(before: int, after: int, size: int, dilation: int = 1, **options: Any) -> nn.Conv2d:
    return nn.Conv2d(before, after, size, padding=size // 2 * dilation, dilation=dilation, bias=False, **options)


def _unit(convolution: nn.Conv2d, activated: bool = True) -> nn.Sequential:
    layers = OrderedDict(conv=convolution, bn=nn.BatchNorm2d(convolution.out_channels))
    return nn.Sequential(layers | {"relu": nn.PReLU()} if activated else layers)


def _body(stage: int, width: int) -> nn.Sequential:
    if stage == 1:
        return nn.Sequential(_Residual(width), _Attention(width))
    # The identity holds the place of a dropout layer.
    blocks = [(nn.Identity(), _HVP(width), _Attention(width)) for _ in range(_REPEATS[stage - 2])]
    return nn.Sequential(*(layer for block in blocks for layer in block))


class _Downsample(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        added = after - before
        if before == 3:
            self.conv = _conv(before, added, 3, stride=2)
        else:
            self.conv0, self.conv1 = _conv(before, added, 1), _conv(added, added, 5, stride=2, groups=added)
        self.bn, self.act = nn.BatchNorm2d(after), nn.PReLU(after)

    def forward(self, x: Tensor) -> Tensor:
        convolved = self.conv(x) if x.shape[1] == 3 else self.conv1(self.conv0(x))
        return self.act(self.bn(torch.cat([convolved, functional.max_pool2d(x, 2, ceil_mode=True)], 1)))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv, self.bn, self.act = _conv(width, width, 3), nn.BatchNorm2d(width), nn.PReLU(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(x + self.conv(x)))


class _HVP(nn.Module):
    """Branches with ever smaller receptive fields, each of which also reads the ones before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        for count, size in enumerate((7, 5, 3), 1):
            branch = nn.Sequential(
                _unit(_conv(count * width, width, size, groups=width)),
                _unit(_conv(width, width, 1)),
                _unit(_conv(width, width, 3, dilation=size, groups=width), activated=False),
                _unit(_conv(width, width, 1)),
            )
            self.add_module(f"recp{size}", branch)
        self.recp1 = nn.Sequential(_unit(_conv(4 * width, width, 1)))

    def forward(self, x: Tensor) -> Tensor:
        for size in (7, 5, 3):
            x = torch.cat([x, self.get_submodule(f"recp{size}")(x)], 1)
        return self.recp1(x)


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        squeeze, excite = nn.Linear(width, width // 4, bias=False), nn.Linear(width // 4, width, bias=False)
        self.channel_att = nn.ModuleDict({"fc": nn.Sequential(squeeze, nn.ReLU(), excite, nn.Sigmoid())})
        self.spatialatt = nn.ModuleDict({"spatial": _unit(_conv(width, 1, 3), activated=False)})

    def forward(self, x: Tensor) -> Tensor:
        y = x * self.channel_att["fc"](x.mean((2, 3)))[..., None, None]
        return x + y * self.spatialatt["spatial"](y).sigmoid()


class _Narrow(nn.Module):
    """The decoder's step to fewer channels: half of them see near, and half see twice as far."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        half = after // 2
        self.conv0, self.conv1, self.conv2 = _conv(before, after, 1), _conv(half, half, 3), _conv(half, half, 3, 2)
        self.bn = nn.BatchNorm2d(after)

    def forward(self, x: Tensor) -> Tensor:
        near, far = self.conv0(x).chunk(2, 1)
        return self.bn(torch.cat([self.conv1(near), self.conv2(far)], 1))

"""Object detectors, each as a map of the best score of any box over a pixel."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.ops import batched_nms, box_convert

from lit_adv.data.downloads import fetch
from lit_adv.errors import UserError
from lit_adv.models.normalise import Normalise
from lit_adv.models.weights import hub_errors, require_trained
from lit_adv.regions.darknet import Darknet

YOLOV4_WEIGHTS = (
    "https://github.com/AlexeyAB/darknet/releases/download/darknet_yolo_v3_optimal/yolov4.weights",
    "e8a4f6c62188738d86dc6898d82724ec0964d0eb9d2ae0f0a9d53d65d108d562",
)
YOLOV4_CFG = (
    "https://raw.githubusercontent.com/AlexeyAB/darknet/59596d7880f6504768df41d6daa586f5cb2b932f/cfg/yolov4.cfg",
    "a6d0f8e5c62cc8378384f75a8159b95fa2964d4162e33351b00ac82e0fc46a34",
)
_LEAST_SCORE = 0.01  # Lower boxes are dropped, which keeps suppression quick.
_OVERLAP = 0.45
_DETR_SIDE = 448

Detections = tuple[Tensor, Tensor]  # Boxes (count, 4) as left, top, right and bottom in shares of the image; scores.


def load_detector(source: str) -> nn.Module:
    if source == "yolov4":
        cure = (
            "Check the connection, or pass the path of yolov4.weights, with yolov4.cfg beside it, as --attack.detector."
        )
        cfg, weights = (fetch(url, sha256=sha256, cure=cure) for url, sha256 in (YOLOV4_CFG, YOLOV4_WEIGHTS))
        return YoloDetector(Darknet(cfg, weights))
    path = Path(source).expanduser()
    if path.suffix == ".weights":
        return YoloDetector(Darknet(path.with_suffix(".cfg"), path))
    if path.is_file():
        raise UserError(f"{source} is no darknet .weights file.\n--attack.detector also takes yolov4 or a DETR.")
    return DetrDetector(source)


class Detector(nn.Module):
    def detect(self, images: Tensor) -> list[Detections]:
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        y, x = ((torch.arange(side, device=images.device) + 0.5) / side for side in images.shape[2:])
        maps = torch.zeros_like(images[:, 0])
        for best, (boxes, scores) in zip(maps, self.detect(images), strict=True):
            if not scores.isfinite().all():
                raise UserError("The detector gives NaN scores, so its weights are damaged.\nGet a new copy.")
            for chunk, chunk_scores in zip(boxes.split(64), scores.split(64), strict=True):
                left, top, right, bottom = chunk[..., None].unbind(1)
                down, across = ((top <= y) & (y <= bottom)) * chunk_scores[:, None], (left <= x) & (x <= right)
                best.copy_(torch.cat([best[None], down[:, :, None] * across[:, None, :]]).amax(0))
        return maps


class YoloDetector(Detector):
    def __init__(self, network: Darknet) -> None:
        super().__init__()
        self.network = network

    def detect(self, images: Tensor) -> list[Detections]:
        detections = []
        for centred, scores in zip(*self.network(interpolate(images, self.network.size, mode="bilinear")), strict=True):
            index, category = (scores > _LEAST_SCORE).nonzero().unbind(1)
            boxes, scores = box_convert(centred[index], "cxcywh", "xyxy"), scores[index, category]
            kept = batched_nms(boxes, scores, category, _OVERLAP)
            detections.append((boxes[kept], scores[kept]))
        return detections


class DetrDetector(Detector):
    """DETR (Carion et al., 2020), at a smaller size than its own 800 px: the images are enlarged as it is."""

    def __init__(self, source: str) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection  # Slow to import.

        super().__init__()
        with hub_errors(source):
            self.network, report = AutoModelForObjectDetection.from_pretrained(
                source, output_loading_info=True, trust_remote_code=False, dtype="float32"
            )
            self.processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
        require_trained(report, source, "detector")
        normalised = self.processor.do_normalize
        self.normalise = Normalise(self.processor.image_mean, self.processor.image_std) if normalised else nn.Identity()

    def detect(self, images: Tensor) -> list[Detections]:
        enlarged = interpolate(images, scale_factor=_DETR_SIDE / min(images.shape[2:]), mode="bilinear")
        found = self.processor.post_process_object_detection(self.network(self.normalise(enlarged)), _LEAST_SCORE)
        return [(each["boxes"], each["scores"]) for each in found]

"""The detectors and saliency models against outside references."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from lit_adv.data.images import read_image, to_tensor
from lit_adv.data.samples import Sample
from lit_adv.data.selection import PHOTOS
from lit_adv.regions.darknet import Darknet
from lit_adv.regions.detectors import YoloDetector
from lit_adv.regions.finder import DETR, DINO, RegionFinder
from lit_adv.regions.saliency import load_saliency
from tests.toys import SHARED, needs_shared

DARKNET, HVPNET = SHARED / "reference/darknet", SHARED / "reference/hvpnet"
OPENCV_EPSILON = 1e-6

# Every kind of layer and option that yolov4.cfg has.
SMALL_CFG = """
[net]\nwidth=64\nheight=64\nchannels=3
[convolutional]\nbatch_normalize=1\nfilters=8\nsize=3\nstride=2\npad=1\nactivation=mish
[convolutional]\nbatch_normalize=1\nfilters=8\nsize=3\nstride=2\npad=1\nactivation=leaky
[convolutional]\nbatch_normalize=1\nfilters=8\nsize=1\nstride=1\npad=1\nactivation=mish
[shortcut]\nfrom=-2\nactivation=linear
[maxpool]\nstride=1\nsize=5
[upsample]\nstride=2
[route]\nlayers = -1, 0
[convolutional]\nsize=1\nstride=1\npad=1\nfilters=14\nactivation=linear
[yolo]\nmask = 1,2\nanchors = 4,6, 9,7, 20,30\nclasses=2\nnum=3\nscale_x_y = 1.2
"""


@needs_shared
def test_hvpnet_matches_the_authors_network():
    network = load_saliency(str(HVPNET / "random-weights.safetensors")).eval()
    with torch.no_grad():
        saliency = network(to_tensor(read_image(HVPNET / "input.png"))[None])[0]
    assert np.abs(saliency.numpy() - np.load(HVPNET / "output.npy")).max() < 1e-4


@needs_shared
def test_darknet_finds_opencvs_boxes_with_real_weights():
    cv2 = pytest.importorskip("cv2")
    small = DARKNET / "yolo-fastest-1.1-xl"
    detector = YoloDetector(
        Darknet(small.with_name(f"{small.name}.cfg"), small.with_name(f"{small.name}.weights"), OPENCV_EPSILON)
    )
    for id, expected in json.loads((DARKNET / "top-detections.json").read_text()).items():
        photo = read_image(SHARED / "data/imagenet" / id)
        with torch.no_grad():
            [(boxes, scores)] = detector.detect(to_tensor(cv2.resize(np.array(photo), (320, 320)))[None])
        if expected is None:
            assert not (scores > 0.3).any(), id
        else:
            assert scores[0] == pytest.approx(expected["score"], abs=0.002), id
            assert (boxes[0] * torch.tensor(photo.size * 2)).tolist() == pytest.approx(expected["box"], abs=0.2), id


def random_weights(cfg):
    """Of a scale that neither dies out nor blows up over a hundred layers."""
    random, chunks, channels = np.random.default_rng(0), [], {-1: 3}
    sections = [
        dict(line.replace(" ", "").split("=") for line in text.splitlines() if "=" in line and line[0] != "#")
        for text in cfg.read_text().split("\n[")
    ]
    for index, section in enumerate(section for section in sections if section and "height" not in section):
        sources = [int(n) for n in section.get("layers", "-1").split(",")]
        channels[index] = before = sum(channels[n if n >= 0 else index + n] for n in sources)
        if "filters" in section:
            channels[index], fan_in = int(section["filters"]), before * int(section["size"]) ** 2
            count = channels[index]
            chunks.append(random.normal(0, 0.3, count))
            if "batch_normalize" in section:
                chunks += [
                    random.uniform(0.7, 1.2, count),
                    random.normal(0, 0.3, count),
                    random.uniform(0.7, 1.2, count),
                ]
            chunks.append(random.standard_normal(count * fan_in, np.float32) / fan_in**0.5)
    return np.int32([0, 2, 5, 0, 0]).tobytes() + np.concatenate(chunks, dtype=np.float32).tobytes()


@pytest.mark.parametrize("name", ["small", pytest.param("yolov4", marks=needs_shared)])
def test_darknet_matches_opencv_on_random_weights(tmp_path, name):
    cv2 = pytest.importorskip("cv2")
    cfg, weights = tmp_path / "net.cfg", tmp_path / "net.weights"
    cfg.write_text(SMALL_CFG if name == "small" else (DARKNET / "yolov4.cfg").read_text())
    weights.write_bytes(random_weights(cfg))
    ours, theirs = Darknet(cfg, weights, OPENCV_EPSILON), cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    image = to_tensor(read_image(PHOTOS / "cat.jpg").resize(ours.size))[None].contiguous()
    theirs.setInput(image.numpy())
    expected = np.concatenate(theirs.forward(theirs.getUnconnectedOutLayersNames()))
    with torch.no_grad():
        boxes, scores = (each[0].numpy() for each in ours(image))
    np.testing.assert_allclose(boxes, expected[:, :4], rtol=1e-3, atol=1e-5)
    kept = expected[:, 5:] > 0  # OpenCV zeroes the low scores.
    assert kept.mean() > 0.2 and expected[:, 5:][kept].std() > 0.02
    np.testing.assert_allclose(scores[kept], expected[:, 5:][kept], atol=1e-4)


def test_the_default_models_find_a_cat_in_a_corner():
    canvas = Image.new("RGB", (224, 224), (120, 150, 190))
    canvas.paste(read_image(PHOTOS / "cat.jpg").resize((135, 90)), (80, 120))
    finder = RegionFinder("object", DETR, DINO, confidence=0.3, activation=3)
    [(_, region)] = finder.attach(iter([Sample("cat", to_tensor(canvas))]), seed=0)
    on_the_cat = region.mask[120:210, 80:215]
    assert (
        region.rule == "intersection" and on_the_cat.float().mean() > 0.6 and on_the_cat.sum() > 0.9 * region.mask.sum()
    )

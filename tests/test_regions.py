import hashlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from lit_adv import UserError
from lit_adv.data.images import Preprocessing
from lit_adv.data.samples import Photo, Sample
from lit_adv.regions.finder import DETR, DINO, RegionFinder
from lit_adv.regions.hvpnet import HVPNet
from lit_adv.regions.rule import object_region
from tests.toys import SIDE, bright_images


def columns(start, stop):
    return ((start <= torch.arange(12)) & (torch.arange(12) < stop)).expand(4, 12)


def find(region, count=1, photo=None, id="cat/{}.jpg", **options):
    finder = RegionFinder(
        str(region), **{"detector": DETR, "saliency": DINO, "confidence": 0.3, "activation": 3} | options
    )
    pictures = (Sample(id.format(n), image, photo=photo) for n, image in enumerate(bright_images(count)))
    return [region for _, region in finder.attach(pictures, seed=0)]


@pytest.mark.parametrize(
    ("boxes", "salient", "expected", "rule"),
    [
        ((0, 6), (4, 12), (4, 6), "intersection"),  # k = 3 does not exceed the threshold.
        ((0, 7), (5, 12), (0, 7), "boxes (incomplete saliency)"),
        ((0, 3), (6, 12), (0, 3), "boxes (incomplete saliency)"),
        ((0, 0), (6, 12), (6, 12), "saliency (no detection)"),
        ((0, 0), (0, 0), (0, 12), "whole (no detection, nothing salient)"),
    ],
)
def test_the_papers_rule_and_its_fallbacks(boxes, salient, expected, rule):
    region = object_region(columns(*boxes), columns(*salient), activation=3)
    assert torch.equal(region.mask, columns(*expected)) and region.rule == rule


def test_each_region_has_its_own_area(stand_ins):
    areas = {name: find(name)[0].mask.sum() for name in ("whole", "boxes", "saliency", "object")}
    assert areas == {"whole": 32 * 32, "boxes": 24 * 32, "saliency": 32 * 24, "object": 24 * 24}
    assert find("boxes", confidence=0.95)[0].rule == "whole (no detection)"


def test_the_controls_have_the_objects_area(stand_ins):
    assert find("background")[0].rule == "overlapping background, for intersection"
    assert find("random", confidence=0.95)[0].rule == "random, for saliency (no detection)"
    stand_ins[0].box = (0.25, 0.5, 0.25, 0.5)
    [real], [background], (first, second) = (
        find(name, count, detector="small") for name, count in [("object", 1), ("background", 1), ("random", 2)]
    )
    assert {int(region.mask.sum()) for region in (real, background, first, second)} == {64}
    assert not (background.mask & real.mask).any() and background.mask[-1, -1]
    assert not torch.equal(first.mask, second.mask)


def test_maps_are_computed_once_whatever_the_thresholds(stand_ins):
    find("object", count=5)
    find("object", count=6, confidence=0.5, activation=1)
    assert [model.images_seen for model in stand_ins] == [6, 6]


def left_half(height=SIDE, width=SIDE):
    return np.broadcast_to(np.arange(width) < width // 2, (height, width))


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("cat/0.png", Image.fromarray(left_half())),
        ("cat/0.jpg.png", Image.fromarray(left_half().astype(np.uint8))),
        ("0.JPG", Image.fromarray(left_half().astype(np.uint8) * 255)),
        ("0.png", Image.fromarray(left_half().astype(np.uint16))),
        ("0.png", Image.fromarray(left_half()[..., None] * np.uint8([128, 0, 0]))),
        ("0.png", Image.fromarray(left_half()[..., None] * np.uint8([0, 0, 0, 255]))),
    ],
    ids=["one bit", "0 and 1", "JPEG", "16 bits", "coloured", "black on transparent"],
)
def test_masks_as_people_save_them(tmp_path, name, picture):
    (tmp_path / "cat").mkdir()
    picture.save(tmp_path / name)
    [region] = find(tmp_path)
    assert np.array_equal(region.mask, left_half()) and region.rule == "file"


def test_a_mask_of_the_photo_is_cropped_with_it(tmp_path):
    Image.fromarray(np.broadcast_to(np.arange(128) < 48, (64, 128))).save(tmp_path / "0.png")
    [region] = find(tmp_path, photo=Photo((64, 128), Preprocessing((SIDE, SIDE))))
    assert region.mask[:, :8].all() and not region.mask[:, 8:].any()


def test_an_empty_mask_falls_back_and_a_wrong_or_missing_one_is_named(tmp_path):
    Image.new("L", (SIDE, SIDE)).save(tmp_path / "0.png")
    assert find(tmp_path)[0].rule == "whole (empty mask)"
    with pytest.raises(UserError, match=r"no mask for cat/1\.jpg"):
        find(tmp_path, count=2)
    Image.new("L", (10, 20)).save(tmp_path / "0.png")
    with pytest.raises(UserError, match=r"(?s)0\.png is 10×20.*32×32"):
        find(tmp_path)
    with pytest.raises(UserError, match=r"Did you mean object\?"):
        find("objects")


@pytest.mark.parametrize(("option", "name"), [("detector", "yolo.weights"), ("saliency", "hvpnet.pth")])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", None], ids=["empty", "web page", "missing"])
def test_corrupt_weights_are_named(tmp_path, option, name, content):
    (tmp_path / "yolo.cfg").write_text("[net]\nwidth=8\nheight=8\n[convolutional]\nfilters=4\nactivation=linear\n")
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        find("boxes" if option == "detector" else "saliency", **{option: str(tmp_path / name)})


def test_the_papers_models_are_downloaded_with_their_checksums(server, monkeypatch):
    folder, url = server
    torch.save({f"module.{key}": value for key, value in HVPNet().state_dict().items()}, folder / "hvpnet.pth")
    head = "[convolutional]\nfilters=6\nactivation=linear\n[yolo]\nmask=0\nanchors=4,4\n"
    (folder / "y.cfg").write_text(f"[net]\nwidth=1\nheight=1\n{head}")
    (folder / "y.weights").write_bytes(
        np.int32([0, 2, 0, 0, 0]).tobytes() + np.float32([0, 0, -2, -2, 9, 9] + [0] * 18).tobytes()
    )

    def publish(sha256, blob):
        monkeypatch.setattr("lit_adv.regions.detectors.YOLOV4_CFG", (f"{url}/y.cfg", sha256(folder / "y.cfg")))
        monkeypatch.setattr(
            "lit_adv.regions.detectors.YOLOV4_WEIGHTS", (f"{url}/y.weights", sha256(folder / "y.weights"))
        )
        monkeypatch.setattr("lit_adv.regions.saliency.HVPNET_WEIGHTS", f"{url}/hvpnet.pth")
        monkeypatch.setattr("lit_adv.regions.saliency.HVPNET_BLOB", blob)

    publish(lambda _: "0" * 64, "0" * 40)
    for region in ("boxes", "saliency"):
        with pytest.raises(UserError, match="Could not download"):
            find(region, detector="yolov4", saliency="hvpnet")
    content = (folder / "hvpnet.pth").read_bytes()
    blob = hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()
    publish(lambda path: hashlib.sha256(Path(path).read_bytes()).hexdigest(), blob)
    assert find("boxes", detector="yolov4")[0].mask.sum() == 18 * 18  # A side of 4 / e² of the image.
    assert find("saliency", saliency="hvpnet")[0].mask.shape == (SIDE, SIDE)

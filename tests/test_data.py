import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from lit_adv import UserError
from lit_adv.data import caltech
from lit_adv.data.downloads import cache_folder
from lit_adv.data.images import Preprocessing, UnreadableImageError, read_image
from lit_adv.data.layouts import find_images
from lit_adv.data.training import TrainingData
from tests.toys import SHARED, needs_shared, save_colour_classes, save_image

AWKWARD = SHARED / "data/awkward-images"


def pixels(name):
    return np.asarray(read_image(AWKWARD / name), dtype=float)


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "cmyk.jpg",
        "exif-rotated.jpg",
        "lossless.webp",
        "opaque-alpha.png",
        "palette.png",
        "png-named.JPEG",
        "progressive.JPG",
    ],
)
def test_every_way_of_saving_reads_alike(name):
    assert np.abs(pixels(name) - pixels("reference.png")).mean() < 5


@needs_shared
def test_deep_transparent_tiny_and_broken_images():
    assert np.abs(pixels("gray-16bit.png") - pixels("reference-gray.png")).max() <= 1
    assert pixels("transparent-left.png")[:, :5].min() == 255
    assert Preprocessing()(read_image(AWKWARD / "tiny.png")).shape == (3, 224, 224)
    for name in ("truncated.jpg", "empty.jpg"):
        with pytest.raises(UnreadableImageError):
            read_image(AWKWARD / name)


def test_the_papers_preprocessing_stretches_then_crops():
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 300, 3), dtype=np.uint8))
    expected = np.asarray(photo.resize((256, 256), Image.Resampling.BILINEAR))[16:240, 16:240]
    assert np.array_equal((Preprocessing.paper()(photo) * 255).round().permute(1, 2, 0), expected)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["a.jpg", "a.PNG"], [("a.PNG", None, None), ("a.jpg", None, None)]),
        (["猫 x/a.png", "dog/more/a.png"], [("dog/more/a.png", "dog", None), ("猫 x/a.png", "猫 x", None)]),
        (
            ["Train/c/a.png", "valid/c/a.png"],
            [("Train/c/a.png", "c", "train"), ("valid/c/a.png", "c", "val")],
        ),
        (["train/a.png", "bus/a.png"], [("bus/a.png", "bus", None), ("train/a.png", "train", None)]),
        (
            ["101_ObjectCategories/ant/a.jpg", "101_ObjectCategories/BACKGROUND_Google/a.jpg", "other/a.jpg"],
            [("101_ObjectCategories/ant/a.jpg", "ant", None)],
        ),
    ],
)
def test_layouts(tmp_path, paths, expected):
    for path in paths:
        folder = save_image(tmp_path / path).parent
        for stray in (".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt"):
            (folder / stray).write_text("stray")
    (folder / "circle").symlink_to(tmp_path)
    found = [(file.id, file.class_name, file.split) for file in find_images(tmp_path) if "other" not in file.id]
    assert found == expected


def ids(data):
    return {name: {file.id for file in files} for name, files in data.splits.items()}


def test_splits_are_stratified_and_seeded(colours):
    data = TrainingData(str(colours))
    for split, each in {"train": 7, "val": 1, "test": 2}.items():
        assert Counter(file.class_name for file in data.splits[split]) == dict.fromkeys(data.classes, each)
    assert len(set.union(*ids(data).values())) == 30
    assert ids(data) == ids(TrainingData(str(colours))) != ids(TrainingData(str(colours), split_seed=1))


def test_copies_of_an_image_share_a_split(tmp_path):
    for path in list(save_colour_classes(tmp_path).rglob("*.png")):
        shutil.copy(path, path.with_suffix(".copy.png"))
    for members in ids(TrainingData(str(tmp_path))).values():
        assert members == {id.replace(".copy", "")[:-3] + end for id in members for end in ("png", "copy.png")}


def test_given_splits_are_kept_and_a_missing_one_comes_from_train(tmp_path):
    save_colour_classes(tmp_path / "train")
    save_colour_classes(tmp_path / "test", each=2)
    folders = {
        name: Counter(id.split("/")[0] for id in each) for name, each in ids(TrainingData(str(tmp_path))).items()
    }
    assert folders == {"train": {"train": 27}, "val": {"train": 3}, "test": {"test": 6}}


def test_a_file_in_two_split_folders_counts_once(tmp_path):
    for split in ("train", "val", "test"):
        save_colour_classes(tmp_path / split, each=2)
    for split in ("train", "val"):
        shutil.copy(min((tmp_path / "test/red").iterdir()), tmp_path / split / "red/copy.png")
    data = TrainingData(str(tmp_path))
    assert [len(files) for files in data.splits.values()] == [6, 6, 6]
    assert data.repeated == ["train/red/copy.png", "val/red/copy.png"]


def test_a_class_without_training_images_is_refused(tmp_path):
    save_colour_classes(tmp_path / "train")
    save_image(tmp_path / "test/Red/a.png")
    with pytest.raises(UserError, match="no training images of Red"):
        ids(TrainingData(str(tmp_path)))


def test_an_unreadable_image_is_named_and_left_out(tmp_path, capsys):
    (save_colour_classes(tmp_path) / "red/broken.jpg").write_bytes(b"")
    data = TrainingData(str(tmp_path))
    assert sum(map(len, data.splits.values())) == 30
    assert "red/broken.jpg" in capsys.readouterr().err
    assert data.unreadable == ["red/broken.jpg"]


def test_caltech_is_downloaded_once(served_caltech):
    assert TrainingData().classes == ["blue", "green", "red"]
    served_caltech.unlink()
    assert TrainingData().classes == ["blue", "green", "red"]


@pytest.mark.parametrize(("spoil", "cause"), [(lambda p: p.write_text("<html>"), "MD5"), (lambda p: p.unlink(), "404")])
def test_a_failed_download_names_the_cause_and_keeps_nothing(served_caltech, spoil, cause):
    spoil(served_caltech)
    with pytest.raises(UserError, match=f"(?s){cause}.*--data.root"):
        caltech.download()
    assert [path for path in cache_folder().rglob("*") if path.is_file() and path.suffix != ".lock"] == []


def test_a_folder_beside_the_splits_does_not_turn_them_into_classes(tmp_path):
    for path in ("train/a/1.png", "test/a/2.png", "unlabelled/3.png"):
        save_image(tmp_path / path)
    with pytest.raises(UserError, match="in no split: unlabelled"):
        find_images(tmp_path)

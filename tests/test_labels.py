"""ImageNet's validation set as users have it, and other label files."""

import numpy as np
import pytest
from scipy.io import savemat
from timm.data import ImageNetInfo

from lit_adv import Classifier, UserError
from lit_adv.data.coco_reduced import coco_reduced_synsets
from lit_adv.data.selection import AttackData
from lit_adv.models.labels import imagenet_classes
from tests.toys import Spot, save_image

NAMES = [f"ILSVRC2012_val_0000000{n}" for n in (1, 2, 3)]
SYNSETS, INDICES = ["n01751748", "n09193705", "n02105855"], [65, 970, 230]


def labels(root, **options):
    data = AttackData(str(root), **options)
    files = data.find(None)
    indices = Classifier(Spot(), imagenet_classes()).label_indices(data.folders(files))
    return [indices[file.class_name] for file in sorted(files, key=lambda file: file.path.name)]


def flat(folder):
    for name in NAMES:
        save_image(folder / f"{name}.JPEG")
    return folder


def test_a_subset_of_synset_folders(tmp_path):
    for name, synset in zip(NAMES, SYNSETS, strict=True):
        save_image(tmp_path / synset / f"{name}.JPEG")
    assert labels(tmp_path) == INDICES
    assert labels(tmp_path, classes="coco-reduced") == [230]


def test_kaggles_layout_from_either_end(tmp_path):
    images = flat(tmp_path / "ILSVRC/Data/CLS-LOC/val")
    save_image(tmp_path / "ILSVRC/Data/CLS-LOC/train/n01440764/a.JPEG")
    rows = "".join(f"{name},{synset} 1 2 3 4 {synset} 5 6 7 8 \n" for name, synset in zip(NAMES, SYNSETS, strict=True))
    (tmp_path / "LOC_val_solution.csv").write_text(f"ImageId,PredictionString\n{rows}")
    assert labels(tmp_path) == labels(images) == INDICES


def test_caffes_list(tmp_path):
    (tmp_path / "val.txt").write_text("".join(f"{name}.JPEG {n}\n" for name, n in zip(NAMES, INDICES, strict=True)))
    assert labels(flat(tmp_path / "val")) == INDICES
    assert labels(tmp_path / "val", classes="coco-reduced") == [230]


def test_the_devkits_numbers_are_translated_or_refused(tmp_path):
    (flat(tmp_path) / "ILSVRC2012_validation_ground_truth.txt").write_text("490\n361\n171\n")
    with pytest.raises(UserError, match=r"meta\.mat"):
        labels(tmp_path)
    synsets = np.array(list(zip([490, 361, 171], SYNSETS, strict=True)), [("ILSVRC2012_ID", "O"), ("WNID", "O")])
    savemat(tmp_path / "meta.mat", {"synsets": synsets})
    assert labels(tmp_path) == INDICES


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa b.png,goldfish\r\nc.png,tiger shark\r\n",
        'Name;Class\n\n;\n"A B.PNG";Goldfish\nc;Tiger_Shark;\n',
        "./a b.png\t1\nc.png\t3\nabsent.png\t9",
        "a b.png  N01443537\nc.png tiger shark",
        "# made: today\n# made: here\n1,a b.png\n3,c.png",
        "a b.png,1.0\nc.png,3.000000e+00",
        "row,file,width,Label\n0,a b.png,32,1\n1,c.png,32,3",
    ],
)
def test_label_files_as_people_save_them(tmp_path, text):
    for name in ("a b.png", "c.png"):
        save_image(tmp_path / name)
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert labels(tmp_path, labels=str(tmp_path / "labels.csv")) == [1, 3]


@pytest.mark.parametrize(
    ("text", "words"),
    [("b.png,1", r"no label for a\.png"), ("a.png,1\na.png,2", "more than one"), ("a.png,32,1", "several values")],
)
def test_a_missing_or_double_label_is_named(tmp_path, text, words):
    save_image(tmp_path / "a.png")
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(UserError, match=words):
        labels(tmp_path, labels=str(tmp_path / "labels.csv"))


def test_indices_that_a_table_has_made_floats_are_not_sorted_as_names():
    assert Classifier(Spot()).label_indices(["0.0", "10.0", "2.0"]) == {"0.0": 0, "10.0": 10, "2.0": 2}
    with pytest.raises(UserError, match="these are not: NA"):
        Classifier(Spot()).label_indices(["0", "1", "NA"])


def test_the_coco_reduced_list_is_of_imagenet_classes():
    names = dict(zip(ImageNetInfo().label_names(), imagenet_classes(), strict=True))
    kept = {names[synset] for synset in coco_reduced_synsets()}
    assert {"tabby", "coffee mug", "television", "airliner"} <= kept and "goldfish" not in kept


@pytest.mark.parametrize(("include_seen", "splits"), [(False, {"val"}), (True, {"train", "val"})])
def test_imagenets_train_folder_is_left_out_beside_its_val(tmp_path, include_seen, splits):
    for split in ("train", "val"):
        save_image(tmp_path / split / SYNSETS[0] / "a.JPEG")
    data = AttackData(str(tmp_path), include_seen=include_seen)
    assert {file.split for file in data.select(data.find(None), (), seed=0)} == splits

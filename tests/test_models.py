import os

import pytest
import timm
import torch
from timm.data import create_transform, resolve_model_data_config
from torch import nn
from transformers import AutoImageProcessor, AutoModelForImageClassification, ViTConfig, ViTImageProcessor, ViTModel

from lit_adv import Classifier, UserError
from lit_adv.data.images import read_image
from lit_adv.data.selection import PHOTOS
from lit_adv.models.acceleration import frozen_copy
from lit_adv.models.scoring import exact_logits
from tests.toys import Spot, bright_images

COFFEE = read_image(PHOTOS / "coffee.jpg")


def test_a_timm_model_scores_as_timm_does():
    state = torch.get_rng_state()
    model = Classifier.load("resnet18.tv_in1k")
    assert torch.equal(state, torch.get_rng_state()) and not model.training
    plain = timm.create_model("resnet18.tv_in1k", pretrained=True).eval()
    expected = plain(create_transform(**resolve_model_data_config(plain))(COFFEE)[None])
    torch.testing.assert_close(model(model.preprocessing(COFFEE)[None]), expected, atol=1e-4, rtol=0)
    assert model.classes[expected.argmax()] == "espresso"
    assert model.label_indices(["n01443537", "Great_White_Shark", "7"]) == {
        "n01443537": 1,
        "Great_White_Shark": 2,
        "7": 7,
    }
    with pytest.raises(UserError, match="more than one class named maillot"):
        model.label_indices(["maillot"])


def test_a_hugging_face_model_scores_as_transformers_does():
    name = "microsoft/resnet-50"
    model = Classifier.load(name)
    inputs = AutoImageProcessor.from_pretrained(name)(COFFEE, return_tensors="pt")
    expected = AutoModelForImageClassification.from_pretrained(name)(**inputs).logits
    torch.testing.assert_close(model(model.preprocessing(COFFEE)[None]), expected, atol=0.1, rtol=0)
    assert model.label_indices(["n01443537"]) == {"n01443537": 1}


def test_a_backbone_without_a_trained_head_is_refused(tmp_path):
    ViTModel(ViTConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)).save_pretrained(tmp_path)
    ViTImageProcessor().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="no trained classifier"):
        Classifier.load(tmp_path)


def test_a_model_without_names_takes_them_from_the_folders():
    assert Classifier(Spot()).label_indices(["n01443537", "n01484850"]) == {"n01443537": 1, "n01484850": 2}
    assert Classifier(Spot()).label_indices(["10", "2"]) == {"10": 10, "2": 2}
    model = Classifier(Spot())
    assert model.label_indices(["a", "b", "c"]) == {"a": 0, "b": 1, "c": 2}
    with pytest.raises(UserError, match="gives 2 scores, but the labels imply 3"):
        model(bright_images(1))
    assert Classifier.load("tests.toys:spot").classes == ["0", "1"]


def with_statistics(network):
    torch.manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                nn.init.uniform_(tensor, 0.5, 1)
    return network.eval()


def batch_norms(network):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "tf_mobilenetv3_small_minimal_100"])
def test_folding_removes_batch_norm_and_keeps_the_scores(name):
    network, images = with_statistics(timm.create_model(name)), bright_images(2, (64, 64))
    fast = frozen_copy(network, (64, 64))
    assert batch_norms(fast) == 0 < batch_norms(network)
    torch.testing.assert_close(fast(images), network(images), atol=1e-4, rtol=1e-3)


def test_a_convolution_with_two_readers_is_not_folded():
    class Forked(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm = nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4)

        def forward(self, images):
            features = self.convolution(images)
            return (self.norm(features) + features).mean((2, 3))

    network, images = with_statistics(Forked()), bright_images(2)
    torch.testing.assert_close(frozen_copy(network, (32, 32))(images), network(images))


def test_a_checkpoint_runs_no_code(tmp_path, checkpoint):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content = torch.load(checkpoint)
    torch.save(content | {"extra": MakesAFolder()}, tmp_path / "pickle.ckpt")
    with pytest.raises(UserError, match="could run code"):
        Classifier.load(tmp_path / "pickle.ckpt")
    assert not (tmp_path / "ran").exists()

    content["hyper_parameters"]["_instantiator"] = "no_such_module.function"
    torch.save(content, tmp_path / "import.ckpt")
    assert Classifier.load(tmp_path / "import.ckpt").classes == ["blue", "green", "red"]


def test_a_timm_model_without_names_is_checked_against_the_folders(tmp_path):
    timm.models.save_for_hf(timm.create_model("test_resnet", num_classes=7), tmp_path, safe_serialization=True)
    assert len(Classifier.load(tmp_path).classes) == 7
    model = Classifier.load(tmp_path)
    model.label_indices(["a", "b", "c"])
    with pytest.raises(UserError, match="gives 7 scores"):
        model(bright_images(1))


def test_a_wrong_input_size_names_the_option():
    model = Classifier(nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 2)))
    with pytest.raises(UserError, match=r"(?s)32×32.*--data\.image_size"):
        model(bright_images(1))


def test_scores_are_taken_without_tf32_and_the_setting_is_put_back(request):
    def switches():
        return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32

    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    inside = exact_logits(Classifier(lambda _: torch.tensor([switches()]) + 2.0), bright_images(1))
    assert inside.tolist() == [[2, 2]] and switches() == (True, True)


@pytest.mark.parametrize(("classes", "decimals"), [(3, 2), (1000, 2), (1000, 3)])
def test_rounded_probabilities_are_probabilities(classes, decimals):
    logits = 6 * torch.randn(50, classes, generator=torch.Generator().manual_seed(0))
    given = logits.softmax(1).round(decimals=decimals)
    model = Classifier(lambda images: given)
    torch.testing.assert_close(model(bright_images(50)).softmax(1), given / given.sum(1, keepdim=True))


def test_logits_that_sum_to_one_by_chance_stay_logits():
    answers = [torch.tensor([[2.0, -3.0]]), torch.tensor([[0.3, 0.7]])]
    model = Classifier(lambda images: answers.pop(0))
    model(bright_images(1))
    assert torch.equal(model(bright_images(1)), torch.tensor([[0.3, 0.7]]))


def test_a_function_is_found_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beside_us.py").write_text("from tests.toys import Spot as net")
    assert isinstance(Classifier.load("beside_us:net").network, Spot)

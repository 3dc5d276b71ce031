"""The layouts of the weights that a fit can start from."""

import hashlib

import pytest
import timm
import torch
from torch.nn import functional
from transformers import ViTConfig, ViTForImageClassification

from lit_adv import Classifier, UserError
from lit_adv.models.backbones import load_backbone, read_pretrained
from lit_adv.models.finetune import FineTuner
from tests.toys import SIDE, bright_images


@pytest.fixture(scope="module")
def encoder():
    torch.manual_seed(0)
    return timm.create_model("resnet18", num_classes=0, zero_init_last=False).eval()


def in_layout(layout, state):
    def under(prefix, factor=1):
        return {prefix + key: value * factor for key, value in state.items()}

    def heads(*prefixes):
        return {f"{prefix}.0.weight": torch.ones(2, 2) for prefix in prefixes}

    if layout == "bolts":
        others = under("target_network.encoder.", 0) | heads("online_network.projector.model", "predictor.model")
        return {"state_dict": under("online_network.encoder.") | others, "hyper_parameters": {"lr": 0.2}}
    if layout == "mmpretrain":
        return {"state_dict": under("backbone.") | under("target_net.module.0.", 0) | heads("neck", "head")}
    if layout == "lightly":
        return {"state_dict": under("backbone.") | under("teacher_backbone.", 0) | heads("projection_head")}
    uncounted = {key: value for key, value in state.items() if "num_batches" not in key}
    return uncounted | {"fc.weight": torch.ones(1000, 512), "fc.bias": torch.ones(1000)}


@pytest.fixture
def fit_byol(cli, colours):
    def fit(weights, status=0):
        tiny = ["--model.architecture=resnet18", f"--data.image_size={2 * SIDE}", "--trainer.max_epochs=2"]
        paths = [f"--model.weights={weights}", f"--data.root={colours}", "--out=out"]
        return cli("fit", "--config", "finetune_byol.yaml", *tiny, *paths, status=status)

    return fit


def same_padded(network, images):
    """TensorFlow pads an even input by one pixel less at the top and left, wherever the stride is 2."""
    network = timm.create_model(
        "resnet18",
        num_classes=0,
        pretrained_cfg_overlay={"state_dict": network.state_dict()},
        pretrained=True,
    )
    for layer in (
        network.conv1,
        network.maxpool,
        network.layer2[0].conv1,
        network.layer3[0].conv1,
        network.layer4[0].conv1,
    ):
        pad = 3 if layer is network.conv1 else 1
        layer.padding = 0
        layer.register_forward_pre_hook(lambda _, x, pad=pad: functional.pad(x[0], (pad - 1, pad) * 2))
    return network.eval()(images)


@pytest.mark.parametrize("layout", ["bolts", "mmpretrain", "lightly", "deepmind"])
def test_each_byol_layout_fits_and_only_the_last_layer_changes(fit_byol, tmp_path, encoder, layout):
    torch.save(in_layout(layout, encoder.state_dict()), "byol.pth")
    fit_byol("byol.pth")
    (tmp_path / "byol.pth").unlink()
    network = Classifier.load("out/last.ckpt").network
    assert network.fc.weight.abs().sum() > 0
    network.reset_classifier(0)
    torch.testing.assert_close(network.state_dict(), encoder.state_dict(), rtol=0, atol=0)
    images = bright_images(2, (64, 64))
    expected = same_padded(encoder, images) if layout == "deepmind" else encoder(images)
    torch.testing.assert_close(network(images), expected)


@pytest.mark.parametrize("layout", ["bolts", "deepmind"])
def test_a_missing_backbone_key_is_an_error(fit_byol, tmp_path, encoder, layout):
    state = encoder.state_dict()
    del state["layer3.1.bn2.running_var"]
    torch.save(in_layout(layout, state), "byol.pth")
    assert "missing: layer3.1.bn2.running_var" in fit_byol("byol.pth", status=2).err
    assert not (tmp_path / "out").exists()


def test_deepminds_pickle_is_refused_with_the_conversion(fit_byol):
    assert "byol-convert" in fit_byol("pretrain_res50x1.pkl", status=2).err


def test_bare_keys_that_may_be_deepminds_need_a_choice(tmp_path, encoder):
    torch.save(in_layout("deepmind", encoder.state_dict()), tmp_path / "bare.pth")
    with pytest.raises(UserError, match="bare_keys"):
        FineTuner(["a", "b"], architecture="resnet18", weights=str(tmp_path / "bare.pth")).load_pretrained()


def test_downloaded_weights_are_checked_against_their_name(server):
    folder, url = server
    torch.save({"a": torch.ones(1)}, folder / "w-00000000.pth")
    with pytest.raises(UserError, match="hash"):
        read_pretrained(f"{url}/w-00000000.pth")
    name = f"w-{hashlib.sha256((folder / 'w-00000000.pth').read_bytes()).hexdigest()[:8]}.pth"
    (folder / "w-00000000.pth").rename(folder / name)
    assert read_pretrained(f"{url}/{name}") == {"a": 1}


def test_a_hugging_face_vit_becomes_a_timm_vit_of_any_patch_size(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    source = ViTForImageClassification(ViTConfig(image_size=64, layer_norm_eps=1e-6, initializer_range=0.2, **sizes))
    source.save_pretrained(tmp_path)

    def converted(patch, side):
        shape = {"embed_dim": 16, "depth": 2, "num_heads": 2, "img_size": side, "num_classes": 0}
        network = timm.create_model(f"vit_base_patch{patch}_224", **shape).eval()
        load_backbone(network, read_pretrained(str(tmp_path)), "the test's ViT")
        return network

    images = bright_images(2, (64, 64))
    expected = source.eval().vit(images).last_hidden_state[:, 0]
    torch.testing.assert_close(converted(16, 64)(images), expected, atol=1e-4, rtol=0)
    enlarged = functional.interpolate(images, 128, mode="bicubic", antialias=True)
    torch.testing.assert_close(converted(32, 128)(enlarged), expected, atol=1e-2, rtol=0)


def test_two_urls_with_one_file_name_are_two_files(server):
    folder, url = server
    for name in "ab":
        (folder / name).mkdir()
        torch.save({name: torch.ones(1)}, folder / name / "checkpoint.pth")
    assert [list(read_pretrained(f"{url}/{name}/checkpoint.pth?download=true")) for name in "ab"] == [["a"], ["b"]]

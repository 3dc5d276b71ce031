import pytest
import timm
import torch
from torch import nn

from lit_adv import Classifier, UserError
from lit_adv.analysis.gradcam import grad_cam
from tests.toys import Spot, bright_images


def test_the_map_marks_what_speaks_for_the_class():
    features, head = nn.Conv2d(3, 2, 8, 8, bias=False), nn.Linear(2, 2, bias=False)
    features.weight.data = torch.eye(2, 3).view(2, 3, 1, 1).expand(2, 3, 8, 8).clone()  # Red and green.
    head.weight.data = torch.eye(2)
    model = nn.Sequential(features, nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    images = torch.zeros(2, 3, 32, 48)
    images[:, 0, :8, :8], images[:, 1, 24:, 40:] = 0.5, torch.tensor([0.25, 1]).view(2, 1, 1)
    expected = torch.zeros(2, 4, 6)
    expected[0, 0, 0] = expected[1, 3, 5] = 1
    assert torch.equal(grad_cam(Classifier(model), images), expected)


@pytest.mark.parametrize(
    ("name", "options", "side"),
    [
        ("test_resnet", {}, 7),
        ("test_convnext", {}, 7),
        ("vit_tiny_patch16_224", {"patch_size": 32, "depth": 2}, 7),
        ("vit_tiny_patch16_224", {"depth": 2, "reg_tokens": 4}, 14),
        ("swin_tiny_patch4_window7_224", {"depths": (1, 1, 1, 1), "embed_dim": 24}, 7),
    ],
)
def test_a_frozen_model_needs_no_layer_named_and_is_left_as_it_was(name, options, side):
    torch.manual_seed(0)
    network = timm.create_model(name, **options).requires_grad_(False)
    with torch.inference_mode():
        maps = grad_cam(Classifier(network), torch.rand(3, 3, 224, 224))
    assert maps.shape == (3, side, side) and maps.max() == 1 and maps.std() > 0
    assert network.training and not any(layer._forward_hooks for layer in network.modules())


def test_an_attention_matrix_is_not_taken_for_a_map():
    network = timm.create_model("vit_tiny_patch16_224", img_size=64, depth=2)
    for block in network.blocks:
        block.attn.fused_attn = False
    assert grad_cam(Classifier(network), torch.rand(1, 3, 64, 64)).shape == (1, 4, 4)


@pytest.mark.parametrize(("model", "words"), [(lambda x: Spot()(x).detach(), "no gradients"), (Spot(), "no layer")])
def test_a_model_without_a_map_gets_a_message(model, words):
    with pytest.raises(UserError, match=words):
        grad_cam(Classifier(model), bright_images(1))

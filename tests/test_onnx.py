from pathlib import Path

import numpy as np
import pytest
import torch

from lit_adv import Classifier, UserError
from lit_adv.runs.folder import RunFolder
from tests.toys import bright_images, save_image

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")


def save_model(path, shape, threshold=0.93):
    """Class 0 while the mean of the input is above `threshold`."""
    text = f"""<ir_version: 8, opset_import: ["": 17]>
        mean (float[{",".join(map(str, shape))}] x) => (float[?, 2] scores)
        <float[1, 2] weights = {{9.0, -9.0}}, float[2] bias = {{{-9 * threshold}, {9 * threshold}}}> {{
            flat = Flatten(x)
            mean = ReduceMean<axes = [1]>(flat)
            scores = Gemm(mean, weights, bias)
        }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize("shape", [("N", 3, 8, 12), (1, 3, 8, 12), (2, 3, 8, 12), ("N", 8, 12, 3)])
def test_any_batch_size_and_channel_order(tmp_path, shape):
    model, images = Classifier.load(save_model(tmp_path / "m.onnx", shape)), bright_images(3, (8, 12))
    assert model.preprocessing.size == (8, 12)
    assert np.allclose(model(images)[:, 0], 9 * (images.mean((1, 2, 3)) - 0.93), atol=1e-4)


def test_an_onnx_file_is_attacked_with_the_given_normalisation(cli):
    save_image(Path("a.png"))
    command = ["attack", "--model=m.onnx", "--data.root=a.png", "--data.mean=[0.5,0.5,0.5]", "--out=run"]
    save_model("m.onnx", ("N", 3, 16, 16), threshold=0.43)
    assert "no gradients" in cli(*command, "--attack=doodle", status=2).err
    cli(*command, "--attack=square")
    assert [(record["label"], record["success"]) for record in RunFolder("run").results()] == [(0, True)]
    save_model("m.onnx", ("N", 3, 16, 16), threshold=0.4)
    assert "model: a local copy" in cli(*command, "--attack=square", status=2).err


def test_a_file_that_is_no_image_classifier_is_named(tmp_path):
    with pytest.raises(UserError, match="RGB images"):
        Classifier.load(save_model(tmp_path / "m.onnx", ("N", 10)))
    torch.save({}, tmp_path / "m.onnx")
    with pytest.raises(UserError, match="no valid ONNX"):
        Classifier.load(tmp_path / "m.onnx")

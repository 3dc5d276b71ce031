"""The callbacks, in a Trainer that is not ours."""

import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.loggers import CSVLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader

from examples import own_model
from examples.own_model import MEAN, STD, ShapeNet, loader
from lit_adv import Doodle, UserError
from lit_adv.callbacks import DoodleAugmentation, PictureLogger, ResultWriter, RobustnessMonitor
from lit_adv.callbacks.validation import _spread
from lit_adv.data.samples import Sample
from lit_adv.runs.folder import RunFolder
from tests.toys import Spot, Watched, attack_named, bright_images

NORMALISED = {"mean": MEAN, "std": STD}


class Noisy(ShapeNet):
    """Draws from every global stream in each forward pass, in eval mode too."""

    def forward(self, images):
        return super().forward(images) + 1e-3 * (torch.rand(()).item() + np.random.rand() + random.random())


class FromDicts(ShapeNet):
    def training_step(self, batch):
        return super().training_step([batch["pixel_values"], batch["labels"]])

    def validation_step(self, batch):
        super().validation_step([batch["pixel_values"], batch["labels"]])


class Keep(Callback):
    def __init__(self):
        self.images = []

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self.images.append(batch[0].clone())


def trainer_with(callbacks, folder, **options):
    settings = {"logger": False, "devices": 1, "accelerator": "cpu", "max_epochs": 2} | options
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(callbacks=callbacks, default_root_dir=folder, **settings, **quiet)


def watchers(images=5):
    doodle = Doodle(width=1, max_passes=20)
    return [RobustnessMonitor(doodle, images, **NORMALISED), PictureLogger(doodle, 2, **NORMALISED)]


def fitted(callbacks, folder, **options):
    """The host's state and random streams after a fit, and its last metrics."""
    seed_everything(0, verbose=False)
    trainer = trainer_with(callbacks, folder, **options)
    trainer.fit(model := Noisy(), loader(96, 0, shuffle=True), loader(7, 1))
    streams = [torch.rand(()).item(), np.random.rand(), random.random()]
    state = {key: tensor.tolist() for key, tensor in model.state_dict().items()}
    return [state, streams, [layer.training for layer in model.modules()]], trainer.callback_metrics


def test_the_example_runs(tmp_path):
    own_model.main(str(tmp_path))
    [version] = (tmp_path / "lightning_logs").iterdir()
    events = EventAccumulator(str(version)).Reload()
    assert len(events.Images("attack")) == 2 and len(events.Scalars("attack_robust_accuracy")) == 4
    assert list((version / "checkpoints").iterdir()) and (version / "attack/report/report.html").is_file()
    assert RunFolder(version / "attack").summary()["classes"] == ["square", "disc"]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "bf16-true"])
def test_the_monitor_and_the_logger_leave_no_trace(tmp_path, precision):
    alone, _ = fitted([], tmp_path, precision=precision)
    watched, metrics = fitted(watchers(), tmp_path, precision=precision)
    assert watched == alone
    assert 0 <= metrics["attack_robust_accuracy"] <= 1 and len(list(tmp_path.glob("pictures/*.png"))) == 2


def two_processes(folder):
    """Runs in each of two processes."""
    options = {"devices": 2, "strategy": "ddp"}
    alone, _ = fitted([], folder, **options)
    watched, _ = fitted(watchers(), folder, **options)
    hardened, _ = fitted(
        [DoodleAugmentation(0.1, True, Doodle(width=1, max_passes=16), **NORMALISED)], folder, **options
    )
    rates = []
    for images in (1, 99):  # The first leaves a process without an image, and the second meets the sampler's padding.
        trainer = trainer_with(watchers(images), folder, **options)
        rates.append(trainer.validate(trained_enough(), loader(7, 1), verbose=False)[0]["attack_robust_accuracy"])
    trainer = trainer_with(watchers(99), folder, use_distributed_sampler=False, **options)
    rates.append(trainer.validate(trained_enough(), loader(7, 1), verbose=False)[0]["attack_robust_accuracy"])
    Path(folder, f"{trainer.global_rank}.json").write_text(json.dumps([watched == alone != hardened, rates]))


def trained_enough():
    """Says "square" for everything, however it is attacked."""
    model = ShapeNet()
    model.layers[-1].bias.data = torch.tensor([99.0, 0.0])
    return model


def test_two_processes_leave_no_trace_and_count_each_image_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys\nsys.path.append({str(Path(__file__).parents[1])!r})\n"
        f"from tests.test_callbacks import two_processes\ntwo_processes({str(tmp_path)!r})"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    for rank in (0, 1):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == [
            True,
            [float(_spread(1, 7)[0] % 2 == 0), pytest.approx(4 / 7), pytest.approx(4 / 7)],
        ]


@pytest.mark.parametrize("name", ["doodle", "square"])
def test_the_rates_are_the_attacks_own_under_validate(tmp_path, name):
    seed_everything(0, verbose=False)
    trainer_with([], tmp_path).fit(model := ShapeNet(), loader(256, 0))
    attack = attack_named(name, **({"max_passes": 20, "width": 1} if name == "doodle" else {"max_queries": 9}))
    [rates] = trainer_with([RobustnessMonitor(attack, 99, **NORMALISED)], tmp_path).validate(
        model, loader(64, 1), verbose=False
    )
    images, labels = own_model.shapes(64, 1)
    results = attack(torch.nn.Sequential(own_model.Classifier(model, **NORMALISED)), images, labels)
    attacked, fooled = sum(r.attacked for r in results), sum(r.success for r in results)
    assert fooled > 0 and rates["attack_success_rate"] == pytest.approx(fooled / attacked, abs=0.06)
    assert rates["attack_robust_accuracy"] == pytest.approx((attacked - fooled) / 64, abs=0.06)


def test_the_images_are_spread_over_the_classes_and_the_labels_are_found(tmp_path):
    class Host(ShapeNet):
        def validation_step(self, batch):
            pass

    def rate(item, **options):
        images, host = own_model.shapes(40, 0)[0], Host()
        host.load_state_dict(trained_enough().state_dict())
        batches = DataLoader([item(image, n // 30) for n, image in enumerate(images)], 16)
        trainer = trainer_with([RobustnessMonitor(Doodle(max_passes=16), 4, **options)], tmp_path)
        return trainer.validate(host, batches, verbose=False)[0]["attack_robust_accuracy"]

    assert rate(lambda x, y: (y, x)) == rate(lambda x, y: (x, x[0], y)) == 0.75
    with pytest.raises(UserError, match="label_key"):
        rate(lambda x, y: (x, 7, y))
    with pytest.raises(UserError, match="dataloader is 1"):
        rate(lambda x, y: (x, y), dataloader=1)


@pytest.mark.parametrize("setting", ["medium", "high", "highest"])
def test_the_hosts_matmul_precision_is_kept(setting):
    torch.set_float32_matmul_precision(setting)
    try:
        Doodle(max_passes=16)(Spot(), bright_images(1))
        assert torch.get_float32_matmul_precision() == setting
    finally:
        torch.set_float32_matmul_precision("highest")


def test_dict_batches_and_any_logger_that_takes_pictures(tmp_path):
    class Pictures(CSVLogger):
        def log_image(self, key, images, step):
            seen.append((key, images[0].size, step))

    def dicts(count):
        return DataLoader([{"name": "x", "labels": 0, "pixel_values": x} for x, _ in loader(count, 0).dataset], 8)

    seen, callbacks = [], [*watchers(), DoodleAugmentation(**NORMALISED)]
    trainer = trainer_with(callbacks, tmp_path, logger=Pictures(tmp_path), max_epochs=1, log_every_n_steps=1)
    (host := FromDicts()).load_state_dict(trained_enough().state_dict())
    trainer.fit(host, dicts(16), dicts(8))
    assert seen == [("attack", (4 * 232 + 16, 2 * 284), 2)] and "attack_success_rate" in trainer.callback_metrics


@pytest.mark.parametrize("callback", [RobustnessMonitor, DoodleAugmentation])
@pytest.mark.parametrize(("options", "words"), [({}, "mean and std"), ({"image_key": "x"}, "image_key")])
def test_a_wrong_description_of_the_batch_is_named(tmp_path, callback, options, words):
    images = torch.full((8, 3, 32, 32), -1.0)
    batches = DataLoader(list(zip(images, [0] * 8, strict=True)), 8)
    with pytest.raises(UserError, match=words):
        trainer_with([callback(**options)], tmp_path).fit(ShapeNet(), batches, batches)


def test_augmentation_draws_black_within_its_ink_and_leaves_the_data_whole(tmp_path):
    images = torch.full((64, 3, 32, 32), (0.9 - MEAN[0]) / STD[0])
    batches = DataLoader([(images, torch.zeros(64).long())], batch_size=None)  # It serves `images` itself.
    augmentation = DoodleAugmentation(0.5, doodle=Doodle(max_ink=0.1), **NORMALISED)
    trainer_with([augmentation, keep := Keep()], tmp_path).fit(ShapeNet(), batches)
    first, second = (batch * STD[0] + MEAN[0] for batch in keep.images)
    ink = 1 - first.mean((1, 2, 3)) / 0.9
    assert 20 < (ink > 0.001).sum() < 44 and ink.max() <= 0.1 and first.min().abs() < 1e-6
    assert not torch.equal(first, second) and images.unique().numel() == 1


def test_adversarial_doodles_hurt_more_than_random_ones(tmp_path):
    seed_everything(0, verbose=False)
    trainer_with([], tmp_path, max_epochs=3).fit(model := ShapeNet(), loader(256, 0))
    labels = own_model.shapes(32, 1)[1]

    def loss(adversarial):
        augmentation = DoodleAugmentation(1, adversarial, Doodle(width=1, max_passes=16), **NORMALISED)
        host = ShapeNet()
        host.load_state_dict(model.state_dict())
        trainer_with([augmentation, keep := Keep()], tmp_path, max_epochs=1).fit(host, loader(32, 1))
        return torch.nn.functional.cross_entropy(model.eval()(keep.images[0]), labels)

    assert loss(True) > 1.2 * loss(False)


def test_fit_serves_images_to_callbacks_though_the_backbone_is_frozen(cli, tiny_fit):
    monitor = '{"class_path": "lit_adv.callbacks.RobustnessMonitor", "init_args": {"images": 2}}'
    arguments = [tiny_fit[0], "--config=finetune_hardened.yaml", *tiny_fit[1:], "--trainer.max_epochs=1"]
    cli(*arguments, f"--trainer.callbacks+={monitor}")
    [metrics] = Path("checkpoints/finetune_hardened/logs").rglob("metrics.csv")
    assert "attack_robust_accuracy" in metrics.read_text()


def test_the_writer_resumes_in_a_users_trainer_and_refuses_other_images(tmp_path):
    samples = [Sample(str(n), image) for n, image in enumerate(bright_images(3))]

    def predict(samples, passes=16, **options):
        attack = Doodle(max_passes=passes).bind(Spot(0.9), samples)
        trainer_with([ResultWriter(tmp_path / "run")], tmp_path, **options).predict(attack)
        return [RunFolder(tmp_path / "run").summary()[key] for key in ("attacked", "finished")]

    assert predict(samples, limit_predict_batches=1) == [1, False]
    with pytest.raises(UserError, match="another image"):
        predict([Sample(sample.id, sample.image.flip(1)) for sample in samples])
    with pytest.raises(UserError, match="max_passes"):
        predict(samples, passes=17)
    assert predict(samples) == predict(samples) == [3, True]


def test_after_an_error_an_iterator_must_be_bound_again_and_all_can_be_pickled(tmp_path):
    samples, writer = (
        [Sample(str(n), image) for n, image in enumerate(bright_images(3))],
        ResultWriter(tmp_path / "run"),
    )
    attack = Doodle(max_passes=16).bind(Watched(Spot(0.9), healthy=3), iter(samples))
    with pytest.raises(UserError, match="NaN"):
        trainer_with([writer], tmp_path).predict(attack)
    with pytest.raises(UserError, match="bind again"):
        trainer_with([writer], tmp_path).predict(attack)
    attack, writer = pickle.loads(pickle.dumps((attack.bind(Spot(0.9), samples), writer)))
    trainer_with([writer], tmp_path).predict(attack)
    assert RunFolder(tmp_path / "run").summary()["attacked"] == 3


@pytest.mark.parametrize("attack", ["square", Doodle])
def test_what_is_no_attack_is_refused_at_once(attack):
    with pytest.raises(UserError, match="attack object"):
        RobustnessMonitor(attack)

"""What keeps a GPU busy, as far as a CPU can show it. Nothing here is timed."""

import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
import timm
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from lit_adv import Classifier, Doodle, UserError
from lit_adv.attacks import ATTACKS
from lit_adv.attacks.doodling.greedy import Greedy
from lit_adv.attacks.doodling.paper import Algorithm1
from lit_adv.attacks.pool import Pool
from lit_adv.data.images import Preprocessing
from lit_adv.data.layouts import find_images
from lit_adv.data.reader import Reader
from lit_adv.models import compiling
from lit_adv.models.aligned import Aligned
from lit_adv.models.scoring import for_gradients
from tests.toys import SIDE, Spot, attack_named, bright_images

pytestmark = pytest.mark.usefixtures("stand_ins")


class HostTraffic(TorchFunctionMode):
    """Counts, by file, our calls that would make the host wait for a GPU."""

    waits = ("item", "tolist", "nonzero", "cpu", "numpy", "tensor", "new_tensor", "__bool__", "__int__", "__float__")

    def __init__(self):
        super().__init__()
        self.files = Counter()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        index = arguments[1] if function.__name__ in ("__getitem__", "__setitem__") else None
        is_listed = isinstance(index, list) or getattr(index, "dtype", None) == torch.bool
        path = Path(sys._getframe(1).f_code.co_filename)
        if (function.__name__ in self.waits or is_listed) and "lit_adv" in path.parts:
            self.files[path.name] += 1
        return function(*arguments, **keywords or {})


def traffic_in(monkeypatch, owner, method, run):
    """In the second `run`, when all constants are on the device."""
    run()
    traffic, original, calls = HostTraffic(), getattr(owner, method), []

    def watched(*arguments):
        calls.append(1)
        with traffic:
            return original(*arguments)

    monkeypatch.setattr(owner, method, watched)
    run()
    assert calls
    return set(traffic.files)


@pytest.mark.parametrize("name", [name for name in ATTACKS if name != "doodle"])
def test_a_black_box_step_never_waits_for_the_device(monkeypatch, name):
    def run():
        attack_named(name, max_queries=12)(Spot(0.1), bright_images(2))

    # guided has to know which rows to send through its surrogate, and matches its classes at the first step.
    expected = {"guided.py", "slots.py", "aligned.py"} if name == "guided" else set()
    assert traffic_in(monkeypatch, Pool, "step", run) == expected


@pytest.mark.parametrize(
    ("owner", "method", "algorithm"),
    [(Greedy, "_choose", "greedy"), (Greedy, "_descend", "greedy"), (Algorithm1, "optimise", "paper")],
)
def test_a_doodle_step_waits_only_for_the_rasteriser_s_sizes(monkeypatch, owner, method, algorithm):
    def run():
        Doodle(algorithm=algorithm, max_passes=60)(Spot(0.1), bright_images(2))

    assert traffic_in(monkeypatch, owner, method, run) == {"raster.py"}


class Cramped(Spot):
    """It has the memory for `room` pictures, and for half as many with gradients."""

    def __init__(self, room):
        super().__init__(0.935)
        self.room, self.overflows = room, 0

    def forward(self, images):
        if len(images) * (1 + images.requires_grad) > self.room:
            self.overflows += 1
            raise torch.OutOfMemoryError("out of memory")
        return super().forward(images)


@pytest.mark.parametrize("batch_size", [None, 8])
@pytest.mark.parametrize(
    ("name", "options"),
    [("simba", {}), ("nes", {"max_queries": 99}), ("doodle", {"max_passes": 60}), ("doodle", {"algorithm": "paper"})],
)
def test_running_out_of_memory_halves_the_batch_and_changes_no_result(name, options, batch_size):
    options = options | ({"draws": 2, "steps": 5} if "algorithm" in options else {})
    model, attack = Cramped(5), attack_named(name, batch_size=batch_size, **options)
    expected, results = attack(Spot(0.935), bright_images(7)), attack(model, bright_images(7))
    assert 1 <= model.overflows <= 9
    for result, roomy in zip(results, expected, strict=True):
        assert result.details.get("queries") == roomy.details.get("queries")
        assert (result.adversarial - roomy.adversarial).abs().mean() < 1e-3


def test_a_query_that_did_not_fit_is_charged_once():
    results = attack_named("nes", max_queries=21)(model := Cramped(7), bright_images(5))
    assert model.overflows and model.images_seen == sum(result.details["queries"] + 1 for result in results)


@pytest.mark.parametrize("room", [0, 1])
def test_no_room_for_one_image_is_an_error(room):
    with pytest.raises(UserError, match="too little free memory"):
        Doodle(max_passes=60)(Cramped(room), bright_images(3))


@pytest.fixture
def frozen():
    model = Classifier(timm.create_model("test_resnet", zero_init_last=False).eval())
    model.opaque = False
    return model.accelerated((SIDE, SIDE))


def test_only_a_long_run_is_compiled_and_it_scores_the_same(frozen, monkeypatch):
    monkeypatch.setitem(compiling.AFTER, "cpu", 10 * SIDE**2 / 224**2)
    graphs, compile, images = [], torch.compile, bright_images(4)

    def noting(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda function: compile(function, backend=noting))
    expected = frozen(images)
    frozen(images)
    assert not graphs
    for count in (4, 3, 2, 1):
        torch.testing.assert_close(frozen(images[:count]), expected[:count])
    assert len(graphs) == 1


@pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")
@pytest.mark.filterwarnings("error:.*uncompiled")
def test_two_compiled_models_of_one_architecture_keep_their_own_weights(monkeypatch):
    monkeypatch.setitem(compiling.AFTER, "cpu", 0)
    images = bright_images(2)
    for _ in range(2):
        network = nn.Sequential(nn.Conv2d(3, 2, SIDE)).eval().requires_grad_(False)
        torch.testing.assert_close(compiling.Compiling(network)(images), network(images), atol=1e-4, rtol=1e-4)


def test_without_a_compiler_the_run_goes_on(monkeypatch):
    monkeypatch.setitem(compiling.AFTER, "cpu", 0)
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", ("no-such-compiler",))
    monkeypatch.setattr("torch._inductor.config.force_disable_caches", True)
    small = compiling.Compiling(nn.Sequential(nn.ReLU(), nn.Tanh()))
    with pytest.warns(UserWarning, match="uncompiled"):
        assert torch.equal(small(bright_images(2)), bright_images(2).tanh())
    assert torch.equal(small(bright_images(3)), bright_images(3).tanh())


def test_a_frozen_copy_is_made_once(frozen):
    assert frozen.accelerated((SIDE, SIDE)) is frozen
    assert frozen.accelerated((SIDE, SIDE), torch.bfloat16) is frozen.accelerated((SIDE, SIDE), torch.bfloat16)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_gradients_come_from_a_folded_copy(precision):
    model = Classifier(timm.create_model("test_resnet").eval())
    model.opaque = False
    fast = for_gradients(Aligned(model, None), (SIDE, SIDE), precision)
    assert fast.dtype == getattr(torch, precision)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in fast.modules())


def test_the_reader_keeps_the_order_and_reads_no_further_ahead_than_it_may(colours):
    files, taken = find_images(colours), []
    samples = iter(Reader((taken.append(file) or file for file in files), {}, Preprocessing((8, 8)), ahead=3))
    assert next(samples).id == files[0].id and len(taken) == 4
    assert [sample.id for sample in samples] == [file.id for file in files[1:]]

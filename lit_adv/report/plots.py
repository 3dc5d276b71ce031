"""The plots of one run or of several."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lit_adv.report.differences import differing
from lit_adv.report.table import printable
from lit_adv.report.tables import on_shared_images
from lit_adv.runs.measures import Record, is_doodle, is_perturbation, is_robust, measures_for
from lit_adv.runs.run import Run

# Names stay text: a $ starts no formula, and the viewer's fonts show other scripts.
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_SWEPT = ("success_rate", "robust_success_rate", "mean_area", "mean_queries", "median_queries", "mean_l2", "median_l2")
_MOST_IN_LEGEND = 10


@dataclass(frozen=True)
class Plot:
    """`files` has its contents under each extension."""

    name: str
    title: str
    files: dict[str, bytes]


def plots(runs: Sequence[Run]) -> list[Plot]:
    """All of `runs` have results. Several are plotted on the images that they share, if there are any."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        return [Plot(name, title, _files(figure)) for name, title, figure in _figures(runs)]


def _figures(runs: Sequence[Run]) -> Iterator[tuple[str, str, Figure]]:
    for is_kind in (is_perturbation, is_doodle):
        if not (group := [run for run in runs if is_kind(run.records[0])]):
            continue
        shared = on_shared_images(group)
        results = shared if shared[0] else [run.records for run in group]
        if is_kind is is_perturbation:
            costs = [[record["queries"] for record in records if record["success"]] for records in results]
            yield "success-by-queries", "Success against queries", _curves(group, results, costs, "Queries", "Fooled")
            yield "queries", "Queries of the successes", _histogram(group, costs)
        else:
            costs = [[r.get("validated_after") or r["passes"] for r in records if is_robust(r)] for records in results]
            figure = _curves(group, results, costs, "Passes until a doodle was validated", "Robust successes")
            yield "success-by-passes", "Success against passes", figure
        keys = [key for key in differing(group) if key != "data.limit"]
        if 1 <= len(keys) <= 2 and "attack" not in keys:
            name = "doodles-sweep" if is_kind is is_doodle else "black-box-sweep"
            yield name, f"The effect of {' and '.join(keys)}", _sweep(group, results, keys)


def _curves(runs: list[Run], results: list[list[Record]], costs: list[list[float]], cost: str, outcome: str) -> Figure:
    figure, axes = _one_plot(cost, outcome)
    end = max(record.get("max_queries") or record["passes"] for records in results for record in records)
    for records, spent in zip(results, costs, strict=True):
        shares = np.arange(len(spent) + 1) / len(records)
        axes.step([1, *sorted(spent), end], [*shares, shares[-1]], where="post")
    _logarithmic(axes)
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes, axes.lines, [run.name for run in runs])
    return figure


def _histogram(runs: list[Run], costs: list[list[float]]) -> Figure:
    figure, axes = _one_plot("Queries", "Images")
    edges = 2.0 ** np.arange(np.log2(max(max(spent, default=1) for spent in costs)) + 2)
    steps = [axes.stairs(np.histogram(spent, edges)[0], edges, fill=len(runs) == 1, linewidth=1.5) for spent in costs]
    _logarithmic(axes)
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    _legend(axes, steps, [run.name for run in runs])
    return figure


def _sweep(runs: list[Run], results: list[list[Record]], keys: list[str]) -> Figure:
    """The second paper's Figure 4: the setting with more values along x, and a curve for each of the other's."""
    along, *other = sorted(keys, key=lambda key: -len({str(run.settings.get(key)) for run in runs}))
    numeric = all(type(run.settings.get(along)) in (int, float) for run in runs)
    # A long value, such as a model's, goes by the first run that has it.
    short = {str(run.settings.get(along)): run.name for run in reversed(runs)}
    short = {value: printable(value if len(value) <= 16 else name) for value, name in short.items()}
    curves: dict[str, list[tuple[Any, list[Record]]]] = defaultdict(list)
    for run, records in zip(runs, results, strict=True):
        value = run.settings.get(along)
        label = ", ".join(f"{key} {run.settings.get(key)}" for key in other)
        curves[label].append((value if numeric else short[str(value)], records))

    measures = [measure for measure in measures_for(results[0][0]) if measure.key in _SWEPT]
    figure = Figure((2.8 * len(measures), 3), layout="constrained")
    for axes, measure in zip(figure.subplots(1, len(measures)), measures, strict=True):
        for points in curves.values():
            points.sort(key=lambda point: point[0])
            axes.plot(
                [x for x, _ in points],
                np.array([measure.of(each) for _, each in points], float),
                "o-" if numeric else "o",
            )
        middle = np.mean(axes.get_ylim())
        axes.update_datalim(
            [(0, 0.97 * middle), (0, 1.03 * middle)], updatex=False
        )  # Or rounding would look like a trend.
        axes.autoscale_view()
        axes.set(xlabel=along, title=measure.title)
        axes.tick_params("x", labelrotation=0 if numeric else 45)
        if measure.form.endswith("%"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(figure.axes[0], figure.axes[0].lines, list(curves))
    return figure


def _one_plot(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((5.6, 3.5), layout="constrained")
    return figure, figure.add_subplot(xlabel=across, ylabel=up)


def _logarithmic(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    is_short = axes.get_xlim()[1] < 10  # Then 1 would be the only label.
    axes.xaxis.set_minor_formatter("{x:g}" if is_short else "")


def _legend(axes: Axes, artists: Any, names: list[str]) -> None:
    if 1 < len(names) <= _MOST_IN_LEGEND:
        axes.legend(list(artists), [printable(name) for name in names], frameon=False, fontsize="small")


def _files(figure: Figure) -> dict[str, bytes]:
    files = {}
    for extension in ("svg", "pdf"):
        figure.savefig(file := io.BytesIO(), format=extension)
        files[extension] = file.getvalue()
    return files

"""The figures that runs are summed up and compared by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Record = dict[str, Any]
ROBUST = 0.8  # The least robustness of a robust success.
DRAWS = 100  # Of the jitter, to measure robustness.


@dataclass(frozen=True)
class Measure:
    """A `statistic` of the results' values. A result whose value is None does not count.

    `key` names it in summary.json, and `form` is its format.
    """

    key: str
    title: str
    value: Callable[[Record], float | None]
    statistic: Literal["share", "mean", "median"]
    form: str

    @property
    def function(self) -> Callable[..., np.ndarray]:
        return np.median if self.statistic == "median" else np.mean

    def values(self, records: Sequence[Record]) -> list[float]:
        return [value for value in map(self.value, records) if value is not None]

    def of(self, records: Sequence[Record]) -> float | None:
        return float(self.function(values)) if (values := self.values(records)) else None


def is_doodle(record: Record) -> bool:
    return "robustness" in record


def is_perturbation(record: Record) -> bool:
    return "l2" in record


def is_robust(record: Record) -> bool:
    return record["success"] and record["robustness"] >= ROBUST


def charged_queries(record: Record) -> int:
    """A failure counts at the budget, even if it stopped sooner."""
    return record["queries"] if record["success"] else record["max_queries"]


def _if_fooled(field: str) -> Callable[[Record], float | None]:
    return lambda record: record[field] if record["success"] else None


def _centres(key: str, title: str, value: Callable[[Record], float | None], form: str) -> list[Measure]:
    return [
        Measure(f"median_{key}", f"Median {title}", value, "median", form),
        Measure(f"mean_{key}", f"Mean {title}", value, "mean", form),
    ]


FOOLED = Measure("success_rate", "Fooled", lambda record: record["success"], "share", ".0%")
_DOODLE = [
    Measure("robust_success_rate", "Robustly", is_robust, "share", ".0%"),
    Measure("validation_rate", "Validated", lambda record: record["validated"], "share", ".0%"),
    Measure("mean_robustness", "Robustness", _if_fooled("robustness"), "mean", ".2f"),
    Measure("mean_area", "Ink", _if_fooled("area"), "mean", ".2%"),
    Measure("mean_passes", "Passes", lambda record: record["passes"], "mean", ",.0f"),
]
_CHANCE = Measure("mean_chance", "Fooled by random doodles", lambda record: record["chance"], "mean", ".0%")
_PERTURBATION = [
    *_centres("queries", "queries", charged_queries, ",.0f"),
    *_centres("queries_of_successes", "queries of successes", _if_fooled("queries"), ",.0f"),
    *_centres("l2", "L2", _if_fooled("l2"), ".2f"),
    *_centres("psnr", "PSNR", _if_fooled("psnr"), ".1f"),
    *_centres("ssim", "SSIM", _if_fooled("ssim"), ".3f"),
]


def measures_for(*records: Record) -> list[Measure]:
    """Those that all of `records` have the fields for. One result stands for its run."""
    kinds = [(is_doodle, _DOODLE), (lambda record: "chance" in record, [_CHANCE]), (is_perturbation, _PERTURBATION)]
    return [FOOLED, *(measure for has, group in kinds if records and all(map(has, records)) for measure in group)]

"""The figures of a whole run."""

import statistics
from collections import Counter
from collections.abc import Iterable
from typing import Any

from lit_adv.runs.result import ALREADY_TARGET, EXAMPLE, MISCLASSIFIED

Record = dict[str, Any]
UNREADABLE = "unreadable"
ROBUST = 0.8  # The least robustness of a robust success.


def summarise(results: Iterable[Record], skipped: Iterable[Record]) -> dict[str, Any]:
    """Counts and means of the lines of results.jsonl and skipped.jsonl. A mean of nothing is None."""
    rows = [{key: value for key, value in record.items() if key != "control_points"} for record in results]
    wins = [row for row in rows if row["success"]]
    reasons = [record["stop_reason"] for record in skipped]
    summary: dict[str, Any] = {
        "attacked": len(rows),
        "successes": len(wins),
        "success_rate": _mean(row["success"] for row in rows),
        "misclassified": reasons.count(MISCLASSIFIED),
        "already_target": reasons.count(ALREADY_TARGET),
        "examples": reasons.count(EXAMPLE),
        "unreadable": reasons.count(UNREADABLE),
    }
    if rows and "robustness" in rows[0]:
        summary |= {
            "robust_successes": sum(row["robustness"] >= ROBUST for row in wins),
            "validated": sum(row["validated"] for row in rows),
            "mean_robustness": _mean(row["robustness"] for row in wins),
            "mean_area": _mean(row["area"] for row in wins),
            "mean_passes": _mean(row["passes"] for row in rows),
        }
    if rows and "chance" in rows[0]:
        summary["mean_chance"] = _mean(row["chance"] for row in rows)
    if rows and "l2" in rows[0]:
        summary["region_rules"] = dict(Counter(row["region_rule"] for row in rows).most_common())
        figures = {
            "queries": [charged_queries(row) for row in rows],
            "queries_of_successes": [row["queries"] for row in wins],
            **{key: [row[key] for row in wins if row[key] is not None] for key in ("l2", "psnr", "ssim")},
        }
        for name, values in figures.items():
            summary |= {f"mean_{name}": _mean(values), f"median_{name}": statistics.median(values) if values else None}
    return summary


def charged_queries(record: Record) -> int:
    """A failure counts at the budget, even if it stopped sooner."""
    return record["queries"] if record["success"] else record["max_queries"]


def _mean(values: Iterable[float]) -> float | None:
    numbers = list(values)
    return sum(numbers) / len(numbers) if numbers else None

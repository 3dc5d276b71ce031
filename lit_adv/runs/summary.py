"""The figures of a whole run."""

from collections.abc import Iterable
from typing import Any

from lit_adv.runs.result import MISCLASSIFIED

Record = dict[str, Any]
UNREADABLE = "unreadable"
ROBUST = 0.8  # The least robustness of a robust success.


def summarise(results: Iterable[Record], skipped: Iterable[Record]) -> dict[str, Any]:
    """Counts and means of the lines of results.jsonl and skipped.jsonl. A mean of nothing is None."""
    fields = ("success", "validated", "robustness", "area", "passes")
    rows = [{key: record[key] for key in fields if key in record} for record in results]
    wins = [row for row in rows if row["success"]]
    reasons = [record["stop_reason"] for record in skipped]
    summary = {
        "attacked": len(rows),
        "successes": len(wins),
        "success_rate": _mean(row["success"] for row in rows),
        "misclassified": reasons.count(MISCLASSIFIED),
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
    return summary


def _mean(values: Iterable[float]) -> float | None:
    numbers = list(values)
    return sum(numbers) / len(numbers) if numbers else None

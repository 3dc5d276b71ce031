"""The figures of a whole run."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from lit_adv.runs.measures import Record, is_doodle, is_perturbation, is_robust, measures_for
from lit_adv.runs.result import ALREADY_TARGET, EXAMPLE, MISCLASSIFIED, UNREADABLE


def summarise(results: Iterable[Record], skipped: Iterable[Record]) -> dict[str, Any]:
    """Counts and means of the lines of results.jsonl and skipped.jsonl. A mean of nothing is None."""
    rows = list(results)
    reasons = Counter(record["stop_reason"] for record in skipped)
    summary: dict[str, Any] = {
        "attacked": len(rows),
        "successes": sum(row["success"] for row in rows),
        "misclassified": reasons[MISCLASSIFIED],
        "already_target": reasons[ALREADY_TARGET],
        "examples": reasons[EXAMPLE],
        "unreadable": reasons[UNREADABLE],
    }
    if rows and is_doodle(rows[0]):
        summary |= {"robust_successes": sum(map(is_robust, rows)), "validated": sum(row["validated"] for row in rows)}
    if rows and is_perturbation(rows[0]):
        summary["region_rules"] = dict(Counter(row["region_rule"] for row in rows).most_common())
    return summary | {measure.key: measure.of(rows) for measure in measures_for(*rows[:1])}

"""A run's summary in a few lines."""

from typing import Any

from lit_adv.runs.folder import SKIPPED
from lit_adv.runs.measures import ROBUST


def describe(summary: dict[str, Any]) -> str:
    attacked = summary["attacked"]

    def share(count: int) -> str:
        return f"{count} of {attacked} ({count / attacked:.0%})"

    rows = [("Fooled", share(summary["successes"]) if attacked else "nothing: there was no image to attack")]
    if "robust_successes" in summary:
        rows.append(("Robustly", f"{share(summary['robust_successes'])}, in {ROBUST:.0%} of fresh draws or more"))
        if summary["successes"]:
            rows.append(("Ink", f"{summary['mean_area']:.1%} of the image, over the successes"))
        rows.append(("Passes", f"{summary['mean_passes']:,.0f} a doodle"))
    if "mean_chance" in summary:
        rows.append(("Chance", f"{summary['mean_chance']:.0%} for random doodles of the same ink"))
    if "region_rules" in summary:
        rows.append(("Queries", f"{_centres(summary, 'queries', ',.0f')}, with failures at the budget"))
        if summary["successes"]:
            rows.append(("", f"{_centres(summary, 'queries_of_successes', ',.0f')}, over the successes"))
            likeness = [
                (name, summary[f"mean_{name.lower()}"], form) for name, form in [("PSNR", ".1f"), ("SSIM", ".3f")]
            ]
            means = "".join(f"; mean {name} {value:{form}}" for name, value, form in likeness if value is not None)
            rows.append(("L2", _centres(summary, "l2", ".2f") + means))
        rows.append(("Regions", "; ".join(f"{count} {rule}" for rule, count in summary["region_rules"].items())))
    rows += [("Left out", group) for group in left_out(summary)]
    return "\n".join(f"{name:<10}{text}" for name, text in rows)


def left_out(summary: dict[str, Any]) -> list[str]:
    reasons = {
        "already_target": "of the target class",
        "examples": "that the classes' doodles were made on",
        "misclassified": f"misclassified already (see {SKIPPED})",
        "unreadable": f"unreadable (see {SKIPPED})",
        "seen_in_training": "seen in training (--data.include_seen true attacks them)",
    }
    return [f"{summary[key]} {why}" for key, why in reasons.items() if summary.get(key)]


def _centres(summary: dict[str, Any], name: str, form: str) -> str:
    return f"median {summary[f'median_{name}']:{form}}, mean {summary[f'mean_{name}']:{form}}"

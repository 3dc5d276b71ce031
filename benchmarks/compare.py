"""Black-box runs as a Markdown table, each against the first, on the images that all of them share.

Run `python -m benchmarks.compare BASELINE RUN ...`. Failures count at the budget. L2 is over the successes, and its
ratio is over the images that both runs solve. Brackets are paired 95% bootstrap intervals.
"""

import sys

import numpy as np

from lit_adv.analysis.intervals import paired_ratio
from lit_adv.runs.folder import RunFolder
from lit_adv.runs.summary import charged_queries


def main(folders: list[RunFolder]) -> None:
    runs = [{record["id"]: record for record in folder.results()} for folder in folders]
    shared = sorted(set.intersection(*map(set, runs)))
    print(f"| Run | Fooled of {len(shared)} | Median queries | Ratio | Mean queries | Ratio | Mean L2 | Ratio |")
    print("|---" * 8 + "|")
    for folder, run in zip(folders, runs, strict=True):
        queries, baseline = ([charged_queries(each[id]) for id in shared] for each in (run, runs[0]))
        wins = [id for id in shared if run[id]["success"]]
        l2 = [[each[id]["l2"] for id in wins if runs[0][id]["success"]] for each in (run, runs[0])]
        ratios = paired_ratio(queries, baseline), paired_ratio(queries, baseline, np.mean), paired_ratio(*l2, np.mean)
        median, mean, length = ("" if run is runs[0] else "{:.2f} [{:.2f}, {:.2f}]".format(*r) for r in ratios)
        print(
            f"| {folder.path.name} | {len(wins)} | {np.median(queries):,.0f} | {median} | {np.mean(queries):,.0f} "
            f"| {mean} | {np.mean([run[id]['l2'] for id in wins]):.2f} | {length} |"
        )


if __name__ == "__main__":
    main([RunFolder(path) for path in sys.argv[1:]])

"""`lit-adv insights`."""

from lit_adv.analysis.insights import LEAST_IMAGES, find_insights
from lit_adv.cli.reading import ReadingParser
from lit_adv.errors import require_at_least
from lit_adv.report.insights_page import insights_page, sentence, verdict
from lit_adv.report.table import printable
from lit_adv.runs.measures import is_doodle
from lit_adv.runs.run import open_runs
from lit_adv.runs.sources import data_of, listing_for, model_of


def main(arguments: list[str]) -> None:
    parser = ReadingParser("insights", "Find the doodles of a run that work on other images of their class.", 1)
    parser.add_argument("--findings", type=int, default=8, help="The most to test and show.")
    parser.add_argument("--images", type=int, default=20, help="The most of a class to test on. Half as many rank.")
    parser.add_model()
    parser.add_out()
    parser.add_argument("--data.root", dest="root", help="The run's images, if they have moved, or more like them.")
    options = parser.parse_intermixed_args(arguments)
    require_at_least(1, findings=options.findings)
    require_at_least(4, images=options.images)
    [run] = open_runs(options.runs)
    if not run.summary["successes"] or not is_doodle(run.records[0]):
        print("No insights: they come from successful doodles, and this run has none.")
        return
    model = model_of(run, options.model, options.device)
    listing = listing_for(data_of(run, options.root), model, run.settings["seed_everything"])
    if not (findings := find_insights(run, model, listing, options.findings, options.images)):
        print(
            "No insights: no doodle did better than random ones on other images of its class.\n"
            f"A class needs {LEAST_IMAGES} correctly classified images that the run has not used. "
            "--attack.class_images makes doodles for whole classes."
        )
        return
    page = insights_page(run, findings).write(parser.folder(options, [run]))
    for rank, finding in enumerate(findings, 1):
        print(f"{rank}. {printable(sentence(run, finding))}\n   {verdict(finding)}")
    print(f"Page  {page}")

"""`lit-adv draw`."""

import logging

from waitress.server import create_server

from lit_adv.cli.reading import ReadingParser
from lit_adv.errors import UserError, require_at_least
from lit_adv.runs.run import open_runs
from lit_adv.runs.sources import model_of
from lit_adv.studio.app import MOST_BYTES, create_app
from lit_adv.studio.study import Study


def main(arguments: list[str]) -> None:
    parser = ReadingParser("draw", "Serve a page on which people copy a run's doodles, or try their own.", 1)
    parser.add_argument("--port", type=int, default=8765, help="0 picks a free one.")
    parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens it to your network, with no password.")
    parser.add_argument(
        "--participants", nargs="+", default=[], metavar="NAME", help="Only these, in equal shares, without Explore."
    )
    parser.add_argument("--copies", type=int, default=1, help="How many participants copy each doodle.")
    parser.add_model()
    options = parser.parse_intermixed_args(arguments)
    require_at_least(1, copies=options.copies)
    [run] = open_runs(options.runs)
    if not run.records:
        print("Nothing to draw on: no image has been attacked.")
        return
    model = model_of(run, options.model, options.device).accelerated(run.size)
    with Study(run, model, options.participants, options.copies) as study:
        app = create_app(study, options.host)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        try:
            server = create_server(app, host=options.host, port=options.port, max_request_body_size=MOST_BYTES)
        except (OSError, ValueError, OverflowError) as error:
            raise UserError(f"Cannot serve on {options.host}:{options.port}: {error}.\nTry another --port.") from error
        port = getattr(server, "effective_port", options.port)
        print(
            f"The studio is at http://{options.host}:{port}/\nCtrl-C stops it. Submissions are saved at once.",
            flush=True,
        )
        server.run()

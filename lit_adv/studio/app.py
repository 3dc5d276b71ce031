"""The studio's routes, and who may use them."""

import ipaddress
import socket
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from torch import Tensor
from werkzeug.exceptions import HTTPException

from lit_adv.data.images import to_picture, to_tensor
from lit_adv.errors import UserError
from lit_adv.report.pictures import data_url
from lit_adv.runs.measures import Record
from lit_adv.strokes.freehand import Stroke, draw_strokes
from lit_adv.studio.explore import predict, read_upload, refine
from lit_adv.studio.messages import Message
from lit_adv.studio.study import Study

MOST_BYTES = 30_000_000
_MOST_BYTES_WITHOUT_UPLOAD = 1_500_000
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
Reply = dict[str, Any]


def create_app(study: Study, host: str = "127.0.0.1") -> Flask:
    app, run, model = Flask(__name__), study.run, study.model
    records = {record["id"]: record for record in run.records}
    classes, width = run.summary.get("classes") or model.classes, run.records[0].get("width", 3.0)
    preprocessing = model.preprocessing.at(run.size)

    def read() -> Message:
        request.max_content_length = MOST_BYTES if request.endpoint == "upload" else _MOST_BYTES_WITHOUT_UPLOAD
        return Message.read(request.get_data())

    def record_of(message: Message) -> Record:
        return records.get(message.image or "") or abort(404, "This run has no such image.")

    def drawing(message: Message) -> tuple[Tensor, list[Stroke]]:
        if message.upload is not None:  # As `upload` gave it back, so it is not to be cropped again.
            return read_upload(message.upload, replace(preprocessing, resize=None)), message.drawn(width)
        return to_tensor(run.picture(record_of(message), "clean")), message.drawn(width)

    def result(copy: Record) -> Reply:
        names = {key: classes[copy[key]] for key in ("label", "prediction")}
        picture = data_url(run.picture(copy, "adversarial"), "PNG")
        return {key: copy[key] for key in ("id", "success", "confidence")} | names | {"picture": picture}

    @app.before_request
    def guard() -> None:
        if not _is_ours(urlsplit(f"//{request.host}").hostname or "", host):
            abort(403, "The studio does not go by that name.")
        if request.origin is not None and urlsplit(request.origin).netloc != request.host:
            abort(403, "Other sites' pages cannot use the studio.")
        if study.invited and request.path.startswith("/explore/"):
            abort(403, "Explore is off during a study: it would show the model's answers.")

    @app.after_request
    def add_policy(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    @app.errorhandler(UserError)
    @app.errorhandler(HTTPException)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> tuple[Reply, int]:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 500
        return {"error": str(error)}, 400 if isinstance(error, UserError) else 500

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/run")
    def describe() -> Reply:
        modes = {"copy": bool(study.doodles), "explore": not study.invited}
        return {"name": run.name, "size": run.size, "width": width, "images": list(records), "modes": modes}

    @app.post("/copy/task")
    def task() -> Reply:
        name = study.participant(read().participant)
        record = study.next_for(name)
        reply = {
            "participant": name,
            "share": len(study.share_of(name)),
            "submitted": list(map(result, study.submitted_by(name))),
        }
        if record is None:
            return reply
        guide = data_url(run.picture(record, "adversarial"), "PNG")
        return reply | {"image": record["id"], "guide": guide, "colours": sorted(set(record["colours"]))}

    @app.post("/copy/preview")
    def preview() -> Reply:
        return {"picture": data_url(to_picture(draw_strokes(*drawing(read()))[0]), "PNG")}

    @app.post("/copy/submit")
    def submit() -> Reply:
        message = read()
        with study.lock:
            return result(
                study.submit(study.participant(message.participant), record_of(message), message.drawn(width))
            )

    @app.post("/explore/upload")
    def upload() -> Reply:
        return {"upload": data_url(to_picture(read_upload(read().upload or "", preprocessing)), "PNG")}

    @app.post("/explore/predict")
    def prediction() -> Reply:
        picture, _ = draw_strokes(*drawing(read()))
        with study.lock:
            return predict(model, classes, picture)

    @app.post("/explore/refine")
    def refinement() -> Reply:
        clean, strokes = drawing(read())
        with study.lock:
            return refine(model, clean, strokes)

    return app


def _is_ours(name: str, host: str) -> bool:
    """Another site can point its own name at this machine, but cannot be an address."""
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return name in ("localhost", host.lower(), socket.gethostname().lower())

"""The Explore mode: what the model makes of any strokes, and turning them into an attack."""

import base64
import io
from typing import Any

from torch import Tensor

from lit_adv.analysis.gradcam import NoGradCamError, explain
from lit_adv.attacks.doodle import Doodle
from lit_adv.data.images import Preprocessing, quantise, read_image, to_picture
from lit_adv.errors import UserError, gist
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import exact_logits
from lit_adv.report.pictures import data_url, with_heat
from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.freehand import Stroke, draw_strokes, fit_curves
from lit_adv.strokes.records import read_doodle
from lit_adv.studio.messages import write_strokes

_TOP, _MOST_CURVES, _PASSES = 5, 8, 250
_LEAST_BOUND = 0.05  # On the ink of a refined drawing, which may otherwise grow by half.


def read_upload(text: str, preprocessing: Preprocessing) -> Tensor:
    try:
        file = io.BytesIO(base64.b64decode(text.rpartition(",")[2]))
        return preprocessing(read_image(file))
    except ValueError as error:
        raise UserError(f"That file is not a picture that can be read: {gist(error)}.") from error


def predict(model: Classifier, classes: list[str], picture: Tensor) -> dict[str, Any]:
    """The top classes and, if the model has one, Grad-CAM, from one forward pass."""
    images, shown = quantise(picture[None]).to(model.device), to_picture(picture)
    try:
        logits, maps = explain(model, images)
        heat = data_url(with_heat(shown, maps[0]), "JPEG")
    except NoGradCamError:
        logits, heat = exact_logits(model, images), None
    shares, indices = (each.tolist() for each in logits[0].softmax(0).topk(min(_TOP, logits.shape[1])))
    top = [{"name": classes[index], "probability": share} for share, index in zip(shares, indices, strict=True)]
    return {"picture": data_url(shown, "PNG"), "top": top, "gradcam": heat}


def refine(model: Classifier, clean: Tensor, strokes: list[Stroke]) -> dict[str, Any]:
    """Strokes near these that robustly lead the model away from what it sees in `clean`, if the search finds any."""
    if not 0 < len(strokes) <= _MOST_CURVES:
        raise UserError(f"Draw 1 to {_MOST_CURVES} strokes first.")
    curves = fit_curves(strokes, _MOST_CURVES)
    max_ink = min(1, max(_LEAST_BOUND, 1.5 * float(draw_strokes(clean, strokes)[1].mean())))
    attack = Doodle.refining(curves, width=strokes[0].width, max_passes=_PASSES, max_ink=max_ink)
    [result] = attack(model, clean[None].to(model.device))
    doodle, pen = read_doodle(result.details)
    refined = [Stroke(line, pen.width) for line in flatten(doodle.control_points)]
    return {"strokes": write_strokes(refined), "success": result.success, "robustness": result.details["robustness"]}

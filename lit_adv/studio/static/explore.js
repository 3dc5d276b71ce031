import { Pad } from "./pad.js";
import { ask, complain, element, percent } from "./server.js";

const $ = (id) => document.getElementById(id);
const MOST_BYTES = 20e6;

export function setUpExplore(run) {
  let source;
  const pad = new Pad($("explore"), run, (strokes) => ask("/explore/predict", { ...source, strokes }), show);

  function show({ top, gradcam }) {
    const rows = top.map(({ name, probability }) =>
      element("li", {}, `${name} ${percent(probability)}`, element("meter", { value: probability })),
    );
    $("top").replaceChildren(...rows);
    $("heat").hidden = !gradcam;
    if (gradcam) $("gradcam").src = gradcam;
  }

  function open(chosen) {
    source = chosen;
    $("refined").value = "";
    document.activeElement.blur();
    pad.reset();
  }

  $("image").append(...run.images.map((id) => new Option(id, id)));
  $("image").onchange = () => open({ image: $("image").value });
  $("next").onclick = () => {
    $("image").selectedIndex = ($("image").selectedIndex + 1) % run.images.length;
    $("image").onchange();
  };
  $("upload").onchange = () => {
    const [file] = $("upload").files;
    if (!file) return;
    if (file.size > MOST_BYTES) return complain(`That file is over ${MOST_BYTES / 1e6} MB.`);
    const reader = new FileReader();
    reader.onload = async () => {
      const reply = await ask("/explore/upload", { upload: reader.result });
      if (reply) open(reply);
    };
    reader.readAsDataURL(file);
  };
  $("refine").onclick = async () => {
    const asked = source;
    pad.locked = $("refine").disabled = true;
    $("refined").value = "Refining…";
    const reply = await ask("/explore/refine", { ...source, strokes: pad.strokes });
    pad.locked = $("refine").disabled = false;
    $("refined").value = "";
    if (!reply || asked !== source) return;
    pad.change(reply.strokes);
    const draws = `in ${percent(reply.robustness)} of jittered draws`;
    $("refined").value = reply.success ? `It fools the model, and does so ${draws}.` : "Not yet: add a stroke, or refine again.";
  };
  $("image").onchange();
}

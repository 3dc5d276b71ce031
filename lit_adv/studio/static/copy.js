import { Pad } from "./pad.js";
import { ask, element, percent } from "./server.js";

const $ = (id) => document.getElementById(id);

export function setUpCopy(run) {
  let task;
  const pad = new Pad($("copy"), run, (strokes) => ask("/copy/preview", { image: task.image, strokes }));

  function offer(colours) {
    const buttons = colours.map((colour) => {
      const button = element("button", { ariaLabel: `Pen ${colour}` });
      button.style.background = colour;
      button.onclick = () => {
        pad.colour = colour;
        for (const other of buttons) other.ariaPressed = other === button;
      };
      return button;
    });
    buttons[0].onclick();
    $("colours").replaceChildren(...buttons);
    $("colours").hidden = colours.length === 1;
  }

  function outcome(copy) {
    const verdict = copy.success ? `Fooled: ${copy.label} became` : "Not fooled: it saw";
    const text = `${verdict} ${copy.prediction} (${percent(copy.confidence)})`;
    return element("li", { className: copy.success ? "fooled" : "" }, element("img", { src: copy.picture, alt: "" }), text);
  }

  async function load(participant) {
    const reply = await ask("/copy/task", { participant });
    if (!reply) return;
    task = reply;
    sessionStorage.participant = $("join").participant.value = task.participant;
    const done = `${task.participant} has submitted ${task.submitted.length}`;
    $("progress").value = task.image ? `${done} of at most ${task.share}.` : `${done}. That is all: thank you.`;
    $("submitted").replaceChildren(...task.submitted.map(outcome).reverse());
    $("task").hidden = !task.image;
    if (!task.image) return;
    $("guide").src = task.guide;
    offer(task.colours);
    pad.reset();
  }

  $("join").onsubmit = (event) => {
    event.preventDefault();
    document.activeElement.blur(); // So that the keys are shortcuts again.
    load($("join").participant.value);
  };
  $("submit").onclick = async () => {
    pad.locked = $("submit").disabled = true;
    const { participant, image } = task;
    if (await ask("/copy/submit", { participant, image, strokes: pad.strokes })) await load(participant);
    pad.locked = $("submit").disabled = false;
  };
  if (sessionStorage.participant) load(sessionStorage.participant);
}

import { setUpCopy } from "./copy.js";
import { setUpExplore } from "./explore.js";
import { ask } from "./server.js";

const run = await ask("/run");
const modes = Object.keys(run.modes).filter((mode) => run.modes[mode]);
const waiting = { copy: setUpCopy, explore: setUpExplore };
document.getElementById("run").textContent = run.name;

function showMode() {
  const chosen = modes.find((mode) => `#${mode}` === location.hash) ?? modes[0];
  for (const mode of modes) {
    document.getElementById(mode).hidden = mode !== chosen;
    Object.assign(document.querySelector(`a[href="#${mode}"]`), { hidden: false, ariaCurrent: mode === chosen });
  }
  waiting[chosen]?.(run);
  delete waiting[chosen];
}

addEventListener("hashchange", showMode);
showMode();

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const modified = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  // Enter belongs to a control that was reached with the keyboard.
  if (modified || event.target.matches("input, select") || (key === "enter" && event.target.matches("a, button"))) return;
  const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key && each.offsetParent);
  if (!button) return;
  event.preventDefault();
  button.click();
});
// A button that was clicked gives up the focus, or Enter would press it again.
addEventListener("click", (event) => event.detail && event.target.closest("a, button")?.blur());

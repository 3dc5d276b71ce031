const controls = document.getElementById("controls");
const cards = [...document.querySelectorAll("article")].map((element) => ({
  element,
  keys: JSON.parse(element.dataset.keys),
}));

function compare(a, b) {
  return typeof a === "string" ? a.localeCompare(b) : a - b;
}

function arrange() {
  const filters = [...controls.querySelectorAll(".facet")].filter((select) => select.selectedIndex > 0);
  const shown = cards.filter((card) => filters.every((select) => card.keys[select.name] === select.value));
  const key = controls.sort.value;
  // Cards without the measure, as a doodle has no L2, stay last in either direction.
  const sorted = shown.filter((card) => !key || key in card.keys);
  if (key) sorted.sort((a, b) => compare(a.keys[key], b.keys[key]));
  if (controls.descending.checked) sorted.reverse();
  const places = new Map([...new Set([...sorted, ...shown])].map((card, place) => [card, place]));
  for (const card of cards) {
    card.element.hidden = !places.has(card);
    card.element.style.order = places.get(card) ?? "";
  }
  controls.shown.value = `${shown.length} of ${cards.length}`;
}

controls.addEventListener("change", arrange);
addEventListener("pageshow", arrange);

/**
 * A picture to draw on. Points are in the pixels of the model's input.
 *
 * The canvas shows a stroke only until the server's picture of it has come, so what stays is what is scored.
 * `render` takes strokes, and resolves to a reply with their `picture`, or to null.
 */
export class Pad {
  strokes = [];
  colour = "#000000";
  locked = false;
  #past = [];
  #rendered = [];
  #live = null;
  #busy = false;
  #again = false;

  constructor(section, run, render, show = () => {}) {
    Object.assign(this, { run, render, show });
    this.picture = section.querySelector(".pad img");
    this.canvas = section.querySelector(".pad canvas");
    section.querySelector(".undo").onclick = () => this.locked || this.#set(this.#past.pop() ?? this.strokes);
    section.querySelector(".clear").onclick = () => this.locked || this.change([]);
    this.canvas.onpointerdown = (event) => this.#begin(event);
    this.canvas.onpointermove = (event) => this.#extend(event);
    this.canvas.onlostpointercapture = (event) => this.#end(event);
    new ResizeObserver(() => this.#paint()).observe(this.canvas);
  }

  /** For another image. */
  reset() {
    this.#past = [];
    this.#set([]);
  }

  change(strokes) {
    this.#past.push(this.strokes);
    this.#set(strokes);
  }

  async #set(strokes) {
    this.strokes = strokes;
    this.#paint();
    this.#again = true;
    if (this.#busy) return; // One request at a time, and then one for the latest strokes.
    this.canvas.ariaBusy = this.#busy = true;
    while (this.#again) {
      this.#again = false;
      const sent = this.strokes;
      const reply = await this.render(sent);
      if (!reply || this.#again) continue;
      this.picture.src = reply.picture;
      await this.picture.decode();
      this.#rendered = sent;
      this.#paint();
      this.show(reply);
    }
    this.canvas.ariaBusy = this.#busy = false;
  }

  #begin(event) {
    if (this.#live || this.locked || event.button !== 0) return; // A second finger or a palm draws nothing.
    this.canvas.setPointerCapture(event.pointerId);
    this.#live = { pointer: event.pointerId, points: [], colour: this.colour };
    this.#extend(event);
  }

  #extend(event) {
    if (this.#live?.pointer !== event.pointerId) return;
    const box = this.canvas.getBoundingClientRect();
    const [height, width] = this.run.size;
    const events = event.getCoalescedEvents?.() ?? [];
    for (const { clientX, clientY } of events.length ? events : [event]) {
      const x = ((clientX - box.left) * width) / box.width;
      const y = ((clientY - box.top) * height) / box.height;
      const last = this.#live.points.at(-1);
      if (!last || Math.hypot(x - last[0], y - last[1]) >= 0.5) this.#live.points.push([+x.toFixed(2), +y.toFixed(2)]);
    }
    this.#paint();
  }

  #end(event) {
    if (this.#live?.pointer !== event.pointerId) return;
    const { points, colour } = this.#live;
    this.#live = null;
    this.change([...this.strokes, { points, colour }]);
  }

  #paint() {
    const { canvas } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(canvas.width / this.run.size[1], canvas.height / this.run.size[0]);
    Object.assign(pen, { lineWidth: this.run.width, lineCap: "round", lineJoin: "round" });
    for (const stroke of [...this.strokes, this.#live].filter((each) => each && !this.#rendered.includes(each))) {
      pen.strokeStyle = stroke.colour;
      pen.beginPath();
      for (const [x, y] of [stroke.points[0], ...stroke.points]) pen.lineTo(x, y);
      pen.stroke();
    }
  }
}

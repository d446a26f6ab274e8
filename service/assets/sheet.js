// A draft's regions over the picture of its form, to be drawn, selected, moved and resized by pointer or keyboard.

import { element } from "./common.js";

const SMALLEST = 8; // Pixels of the form. A shorter drag is a click.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, low, high) => Math.round(Math.max(low, Math.min(high, value)));

export class Sheet {
  #outlines = new Map(); // By region.
  #selected = new Set();
  #gesture = 0; // Counts drags and selections, so that each is one step to undo.
  faulty = null;

  constructor(frame, { onSelect, onEnter }) {
    Object.assign(this, { frame, onSelect, onEnter });
    frame.addEventListener("pointerdown", (event) => this.#drag(event));
    frame.addEventListener("keydown", (event) => this.#press(event));
  }

  // In the template's order.
  get selected() {
    return this.draft.regions.filter((region) => this.#selected.has(region));
  }

  get size() {
    return this.draft.rest.page_size;
  }

  select(regions) {
    this.#selected = new Set(regions);
    this.#gesture += 1;
    this.redraw();
    this.onSelect();
  }

  reveal(region) {
    this.#outlines.get(region).scrollIntoView({ block: "nearest" });
  }

  add(box, kind = null, extras = { digits: "number" }) {
    const names = new Set(this.draft.regions.map((region) => region.name));
    let number = names.size + 1;
    while (names.has(`field_${number}`)) number += 1;
    const region = { name: `field_${number}`, box, ...extras };
    this.draft.change(() => this.draft.regions.push(region), kind);
    this.#outlines.get(region).focus();
    return region;
  }

  remove(regions, kind = null) {
    this.draft.change(() => (this.draft.regions = this.draft.regions.filter((region) => !regions.includes(region))), kind);
    this.select([]);
  }

  redraw() {
    const { regions } = this.draft;
    const kept = new Set(regions);
    for (const [region, outline] of this.#outlines) if (!kept.has(region) && this.#outlines.delete(region)) outline.remove();
    let previous = this.frame.firstElementChild;
    for (const region of regions) {
      const outline = this.#outlines.get(region) ?? this.#outline(region);
      const [left, top, width, height] = region.box.map((side, axis) => `${(100 * side) / this.size[axis % 2]}%`);
      Object.assign(outline.style, { left, top, width, height });
      outline.firstChild.textContent = region.name;
      outline.classList.toggle("selected", this.#selected.has(region));
      outline.classList.toggle("faulty", region === this.faulty);
      if (previous.nextElementSibling !== outline) previous.after(outline);
      previous = outline;
    }
  }

  #outline(region) {
    const outline = element("button", { type: "button", region }, element("span"), element("i", { className: "corner" }));
    outline.addEventListener("focus", () => this.#selected.has(region) || this.select([region]));
    this.#outlines.set(region, outline);
    return outline;
  }

  #adjust(boxes, [across, down], resizing, kind) {
    const [right, bottom] = this.size;
    this.draft.change(() => {
      for (const [region, [x, y, width, height]] of boxes) {
        region.box = resizing
          ? [x, y, clamp(width + across, SMALLEST, right - x), clamp(height + down, SMALLEST, bottom - y)]
          : [clamp(x + across, 0, right - width), clamp(y + down, 0, bottom - height), width, height];
      }
    }, kind);
  }

  #place({ clientX, clientY }) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    return shares.map((share, axis) => clamp(share * this.size[axis], 0, this.size[axis]));
  }

  #extended(region, { shiftKey }) {
    const { regions } = this.draft;
    if (!shiftKey) return regions.filter((each) => this.#selected.has(each) !== (each === region));
    const places = [region, ...this.selected].map((each) => regions.indexOf(each));
    return regions.slice(Math.min(...places), Math.max(...places) + 1);
  }

  #drag(down) {
    if (down.button !== 0) return;
    down.preventDefault();
    const start = this.#place(down);
    const outline = down.target.closest("button");
    if (outline && (down.shiftKey || down.ctrlKey || down.metaKey)) return this.select(this.#extended(outline.region, down));
    outline?.focus({ preventScroll: true });
    if (outline && !this.#selected.has(outline.region)) this.select([outline.region]);
    const boxes = outline && this.selected.map((region) => [region, region.box]);
    const [resizing, kind] = [down.target.className === "corner", `drag ${(this.#gesture += 1)}`];
    let [drawing, moved] = [null, false];
    this.frame.setPointerCapture(down.pointerId);
    this.frame.onlostpointercapture = () => {
      this.frame.onpointermove = null;
      if (!moved) this.select(outline ? [outline.region] : []);
    };
    this.frame.onpointermove = (move) => {
      const end = this.#place(move);
      const shift = end.map((side, axis) => side - start[axis]);
      if (!(moved ||= Math.hypot(...shift) >= SMALLEST / 2)) return;
      if (boxes) return this.#adjust(boxes, shift, resizing, kind);
      const drawn = [...end.map((side, axis) => Math.min(side, start[axis])), ...shift.map(Math.abs)];
      if (Math.min(drawn[2], drawn[3]) < SMALLEST) return;
      drawing ??= this.add(drawn, kind);
      this.#adjust([[drawing, drawn]], [0, 0], false, kind);
    };
  }

  #press(event) {
    const step = Math.ceil(this.size[0] / 500);
    if (event.key in ARROWS) {
      const boxes = this.selected.map((region) => [region, region.box]);
      this.#adjust(boxes, ARROWS[event.key].map((way) => way * step), event.shiftKey, `keys ${this.#gesture}`);
    } else if (event.key === "Enter") this.onEnter();
    else if (event.key === "Delete" || event.key === "Backspace") {
      const next = this.#outlines.get(this.selected.at(-1))?.nextElementSibling;
      this.remove(this.selected);
      next?.focus();
    } else return;
    event.preventDefault();
  }
}

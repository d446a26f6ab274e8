// A template's regions over the picture of its form, to be drawn, moved and resized by pointer or keyboard.

import { element } from "./common.js";

const SMALLEST = 8; // Pixels of the form. A shorter drag is a click.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, low, high) => Math.round(Math.max(low, Math.min(high, value)));

export class Sheet {
  #outlines = new Map(); // By region.
  selected = null;

  constructor(frame, { onSelect, onChange, onEnter }) {
    Object.assign(this, { frame, onSelect, onChange, onEnter });
    frame.addEventListener("pointerdown", (event) => this.#drag(event));
    frame.addEventListener("keydown", (event) => this.#press(event));
  }

  get regions() {
    return [...this.#outlines.keys()];
  }

  show(regions, size) {
    for (const region of this.regions) this.remove(region);
    this.size = size;
    for (const region of regions) this.#outline(region);
  }

  add(box) {
    const names = new Set(this.regions.map((region) => region.name));
    let number = names.size + 1;
    while (names.has(`field_${number}`)) number += 1;
    const region = { name: `field_${number}`, box, digits: "number" };
    this.#outline(region).focus();
    this.onChange();
    return region;
  }

  remove(region) {
    this.#outlines.get(region).remove();
    this.#outlines.delete(region);
    if (region === this.selected) this.#select(null);
    this.onChange();
  }

  redraw(region) {
    const outline = this.#outlines.get(region);
    const [left, top, width, height] = region.box.map((side, axis) => `${(100 * side) / this.size[axis % 2]}%`);
    Object.assign(outline.style, { left, top, width, height });
    outline.firstChild.textContent = region.name;
  }

  #outline(region) {
    const outline = element("button", { type: "button" }, element("span"), element("i", { className: "corner" }));
    outline.addEventListener("focus", () => this.#select(region));
    this.#outlines.set(region, this.frame.appendChild(outline));
    this.redraw(region);
    return outline;
  }

  #select(chosen) {
    this.selected = chosen;
    for (const [region, outline] of this.#outlines) outline.classList.toggle("selected", region === chosen);
    this.onSelect(chosen);
  }

  #adjust(region, [x, y, width, height], [across, down], resizing) {
    const [right, bottom] = this.size;
    region.box = resizing
      ? [x, y, clamp(width + across, SMALLEST, right - x), clamp(height + down, SMALLEST, bottom - y)]
      : [clamp(x + across, 0, right - width), clamp(y + down, 0, bottom - height), width, height];
    this.redraw(region);
    this.onChange();
  }

  #place({ clientX, clientY }) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    return shares.map((share, axis) => clamp(share * this.size[axis], 0, this.size[axis]));
  }

  #drag(down) {
    if (down.button !== 0) return;
    down.preventDefault();
    const start = this.#place(down);
    const outline = down.target.closest("button");
    outline?.focus();
    let region = outline && this.selected;
    const box = region?.box;
    const resizing = down.target.className === "corner";
    this.frame.setPointerCapture(down.pointerId);
    this.frame.onlostpointercapture = () => (this.frame.onpointermove = null);
    this.frame.onpointermove = (move) => {
      const end = this.#place(move);
      const shift = end.map((side, axis) => side - start[axis]);
      if (box) return this.#adjust(region, box, shift, resizing);
      const drawn = [...end.map((side, axis) => Math.min(side, start[axis])), ...shift.map(Math.abs)];
      if (Math.min(drawn[2], drawn[3]) < SMALLEST) return;
      region ??= this.add(drawn);
      this.#adjust(region, drawn, [0, 0], false);
    };
  }

  #press(event) {
    const region = this.selected;
    const step = Math.ceil(this.size[0] / 500);
    if (event.key in ARROWS) this.#adjust(region, region.box, ARROWS[event.key].map((way) => way * step), event.shiftKey);
    else if (event.key === "Enter") this.onEnter();
    else if (event.key === "Delete" || event.key === "Backspace") {
      const next = event.target.nextElementSibling;
      this.remove(region);
      next?.focus();
    } else return;
    event.preventDefault();
  }
}

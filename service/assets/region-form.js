// The inputs for the selected regions. Each changes only its own key, and in all of them at once.

import { $ } from "./common.js";

const TYPES = ["integer", "decimal", "date", "checkbox", "table"];
const COUNTS = ["length", "decimals"];
const BOUNDS = ["min", "max"];

const holdsOf = (region) => `${region.type ?? region.digits ?? "number"}`;

export class RegionForm {
  #inputs = $("region").elements;
  #optional = [...$("region").querySelectorAll("[data-for]")];
  #setAside = new WeakMap(); // By region: the keys that its present kind has no use for.
  #visit = 0;

  constructor(sheet) {
    this.sheet = sheet;
    $("region").addEventListener("input", ({ target }) => this.#store(target));
    $("region").addEventListener("submit", (event) => event.preventDefault());
    this.#inputs.name.addEventListener("keydown", (event) => event.key === "Enter" && this.#nameNext(event));
  }

  focusName() {
    this.#inputs.name.focus();
    this.#inputs.name.select();
  }

  show() {
    const { selected } = this.sheet;
    const shared = (read) => (selected.every((region) => read(region) === read(selected[0])) ? (read(selected[0]) ?? "") : "");
    this.#visit += 1;
    $("region").hidden = !selected.length;
    if (!selected.length) return;
    this.#inputs.name.value = shared(({ name }) => name);
    this.#inputs.holds.value = shared(holdsOf);
    $("naming").textContent = selected.length > 1 ? `A name such as q# numbers these ${selected.length} from 1.` : "Enter goes on to the next region.";
    $("join").hidden = selected.length < 2;
    for (const label of this.#optional) {
      label.hidden = !selected.every((region) => label.dataset.for.split(" ").includes(holdsOf(region)));
      Object.assign(label.control, { value: shared((region) => region[label.control.name]), ariaInvalid: "false" });
    }
    for (const key of BOUNDS) this.#inputs[key].placeholder = this.#inputs.holds.value === "date" ? "YYYY-MM-DD" : "";
  }

  #nameNext(event) {
    const { regions } = this.sheet.draft;
    const next = regions[regions.indexOf(this.sheet.selected.at(event.shiftKey ? 0 : -1)) + (event.shiftKey ? -1 : 1)];
    event.preventDefault();
    if (!next) return;
    this.sheet.select([next]);
    this.sheet.reveal(next);
    this.focusName();
  }

  #store(input) {
    const { selected, draft } = this.sheet;
    const text = input.value.trim();
    const set = {
      name: (region, place) => (region.name = selected.length > 1 ? (text.includes("#") ? text : `${text}#`).replace("#", place + 1) : text),
      holds: (region) => this.#setHolds(region, text),
    }[input.name];
    const value = this.#parsed(input.name, text);
    input.ariaInvalid = `${Number.isNaN(value)}`;
    // What is not a number is kept as it was typed, so that the template is refused and not silently changed.
    const setKey = (region) => (text ? (region[input.name] = Number.isNaN(value) ? text : value) : delete region[input.name]);
    draft.change(() => selected.forEach(set ?? setKey), `${input.name} ${this.#visit}`);
    if (input.name === "holds") this.show();
  }

  #parsed(key, text) {
    if (COUNTS.includes(key)) return /^\d*$/.test(text) ? Number(text) : NaN;
    if (!BOUNDS.includes(key) || !text) return text;
    if (this.#inputs.holds.value === "date") return /^\d{4}-\d\d-\d\d$/.test(text) ? text : NaN;
    if (/^-?\d*\.?\d+$/.test(text)) return Number(text);
    const values = Values.inColumn(text, []);
    return values.length === 1 ? values[0] : NaN;
  }

  // Limits come back when a region returns to a kind that has them. A date's and a number's are not each other's.
  #setHolds(region, holds) {
    const aside = this.#setAside.get(region) ?? {};
    const slot = (key, kind) => (BOUNDS.includes(key) && kind === "date" ? `date ${key}` : key);
    const before = holdsOf(region);
    for (const { control, dataset } of this.#optional) {
      const key = control.name;
      if (dataset.for.split(" ").includes(before)) aside[slot(key, before)] = region[key];
      delete region[key];
      if (dataset.for.split(" ").includes(holds) && aside[slot(key, holds)] !== undefined) region[key] = aside[slot(key, holds)];
    }
    delete region.type;
    delete region.digits;
    region[TYPES.includes(holds) ? "type" : "digits"] = holds;
    this.#setAside.set(region, aside);
  }
}

// The template that is being edited, with its history. Every change goes through `change`, and so can be undone.

const STEPS = 200;
const COLUMNS = ["source", "page", "confidence", "fields", "warnings", "error"]; // Of a result, beside those of the regions.
const SUFFIXES = ["_value", "_confidence", "_digits", "_checked", "_as_read"];

export class Draft {
  #undone = [];
  #done = [];
  #lastKind = null;

  // While it is edited, a sum holds its regions themselves, so that renaming one does not break it.
  constructor({ regions, checks = [], ...rest }, onChange) {
    Object.assign(this, { rest, onChange });
    const named = (name) => regions.findIndex((region) => region.name === name);
    const sums = checks.map(({ sum, equals }) => [...sum, equals].map(named));
    this.#restore(JSON.stringify({ regions, sums: sums.filter((places) => !places.includes(-1)) }));
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  get template() {
    const checks = this.sums.map((sum) => ({ sum: sum.slice(0, -1).map(({ name }) => name), equals: sum.at(-1).name }));
    const { reference, ...rest } = this.rest;
    return { ...rest, regions: this.regions, ...(checks.length ? { checks } : {}), reference };
  }

  // Changes of one `kind` that follow each other, such as the steps of a drag, are undone together.
  change(make, kind = null) {
    const before = this.#snapshot();
    make();
    const kept = new Set(this.regions);
    this.sums = this.sums
      .filter((sum) => kept.has(sum.at(-1)))
      .map((sum) => sum.filter((region) => kept.has(region)))
      .filter((sum) => sum.length > 1);
    if (before === this.#snapshot()) return;
    if (kind === null || kind !== this.#lastKind) this.#done = [...this.#done.slice(1 - STEPS), before];
    [this.#lastKind, this.#undone] = [kind, []];
    this.onChange();
  }

  undo() {
    this.#travel(this.#done, this.#undone);
  }

  redo() {
    this.#travel(this.#undone, this.#done);
  }

  // The first region whose name cannot head a column, with the reason.
  faultyName() {
    const taken = new Set();
    const derived = new Set(this.regions.flatMap(({ name }) => SUFFIXES.map((suffix) => name + suffix)));
    for (const region of this.regions) {
      const { name } = region;
      if (!name) return { region, message: "A region has no name." };
      if (taken.has(name)) return { region, message: `Two regions are named '${name}'.` };
      if (COLUMNS.includes(name) || derived.has(name)) return { region, message: `A result has its own column '${name}': rename that region.` };
      taken.add(name);
    }
    return null;
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.#snapshot());
    this.#restore(from.pop());
    this.#lastKind = null;
    this.onChange();
  }

  #snapshot() {
    const places = new Map(this.regions.map((region, place) => [region, place]));
    return JSON.stringify({ regions: this.regions, sums: this.sums.map((sum) => sum.map((region) => places.get(region))) });
  }

  #restore(snapshot) {
    const { regions, sums } = JSON.parse(snapshot);
    Object.assign(this, { regions, sums: sums.map((places) => places.map((place) => regions[place])) });
  }
}

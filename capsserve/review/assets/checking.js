// The state of a review: the pages' answers, what a person has accepted for them, and whether that can be right.
"use strict";

class Checking {
  pages = [];
  doubts = []; // The worst first.
  #accepted;
  #onChange;

  // `accepted` is what `stored` gave before. `regions` are a template's, or null.
  constructor({ regions, threshold, accepted, onChange }) {
    this.regions = regions && new Map(regions.map((region) => [region.name, region]));
    this.threshold = threshold;
    this.#accepted = new Map(Object.entries(accepted ?? {}));
    this.#onChange = onChange;
  }

  get stored() {
    return Object.fromEntries(this.#accepted);
  }

  get checkedDoubts() {
    return this.doubts.filter((item) => this.isChecked(item)).length;
  }

  // Each item gets its page, a key that outlasts a reload, and its sums and its column if it has any.
  add(page, isListed = () => true) {
    const items = page.items.map((item) => ({ ...item, sums: [] }));
    const own = { ...page, items, grids: page.grids.map((rows) => rows.map((row) => row.map((index) => items[index]))) };
    for (const item of items) {
      Object.assign(item, { page: own, key: JSON.stringify([page.source, page.page, item.field, item.place, item.text]) });
    }
    for (const rows of own.grids) {
      const columns = rows[0].map((_, column) => rows.map((row) => row[column]));
      for (const row of rows) row.forEach((item, column) => (item.column = columns[column]));
    }
    for (const sum of page.sums.map((indices) => indices.map((index) => items[index]))) {
      for (const item of sum) item.sums.push(sum);
    }
    this.pages.push(own);
    this.doubts.push(...items.filter((item) => this.isDoubtful(item) && isListed(item)));
    this.doubts.sort((one, other) => one.confidence - other.confidence);
    return own;
  }

  isDoubtful(item) {
    return item.confidence < this.threshold;
  }

  isChecked(item) {
    return this.#accepted.has(item.key);
  }

  text(item) {
    return this.#accepted.get(item.key) ?? item.text;
  }

  accept(entries) {
    for (const [item, text] of entries) this.#accepted.set(item.key, text);
    this.#onChange();
  }

  regionOf(item) {
    return (!item.place && this.regions?.get(item.field)) || {};
  }

  // Null where the text has no one value, and for a field with no type.
  value(item, text = this.text(item)) {
    const region = this.regionOf(item);
    if (text === item.text && item.value !== null) return item.value;
    if (region.type === "checkbox") return text !== "";
    if (item.column) {
      const values = Values.inColumn(text, item.column.map((each) => this.text(each)));
      return values.length === 1 ? values[0] : null;
    }
    try {
      return region.type && text ? Values.parse(text, region) : null;
    } catch {
      return null;
    }
  }

  // The sums of the item that do not hold if it says this, each with what its addends come to.
  brokenSums(item, text = this.text(item)) {
    const said = (each) => (each === item ? text : this.text(each));
    const addend = (each) => (said(each) ? (this.value(each, said(each)) ?? Values.inColumn(said(each), [])[0] ?? NaN) : 0);
    return item.sums
      .map((sum) => ({ sum, total: said(sum.at(-1)), added: sum.slice(0, -1).reduce((so, each) => so + addend(each), 0) }))
      .filter(({ sum, total, added }) => total && sum.slice(0, -1).some(said) && !(Math.abs(added - addend(sum.at(-1))) < 1e-6));
  }

  // Null, or why the text cannot be right. If it `mayStand`, the paper itself may be wrong in this way.
  objection(item, text) {
    const region = this.regionOf(item);
    if (region.type === "checkbox") return /^X?$/.test(text) ? null : { message: "Type X for a checked box, or nothing." };
    if (/[^\d.,\-+/:$=%€()½¼¾]/.test(text)) {
      const isName = item.column && "not_a_number" in item.notes;
      return isName ? null : { message: `${text} is not a number.`, mayStand: Boolean(item.column) };
    }
    const digits = text.replace(/\D/g, "").length;
    if (text && region.length && digits !== region.length) {
      return { message: `${text} has ${digits} digits where ${region.length} are expected.`, mayStand: true };
    }
    try {
      if (region.type && text) Values.parse(text, region);
    } catch (error) {
      return { message: `${text} ${error.message}.`, mayStand: true };
    }
    // While another of its cells waits to be checked, the fault may be that one's.
    const waits = (each) => each !== item && this.isDoubtful(each) && !this.isChecked(each);
    const broken = this.brokenSums(item, text).find(({ sum }) => !sum.some(waits));
    return broken ? { message: `The numbers add up to ${Number(broken.added.toFixed(6))}, not ${broken.total}.`, mayStand: true } : null;
  }

  // Sure, checked, doubtful, or in a broken sum.
  state(item) {
    const isFlagged = "sum_mismatch" in item.notes || this.isChecked(item) || item.sums.some((sum) => sum.at(-1) === item);
    if (isFlagged && this.brokenSums(item).length) return "broken";
    return this.isChecked(item) ? "checked" : this.isDoubtful(item) ? "doubtful" : "sure";
  }
}

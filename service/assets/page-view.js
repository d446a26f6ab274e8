// One page that was read: its picture with the cells and numbers drawn on it, beside the same as tables.

import { element } from "./common.js";

const SVG = "http://www.w3.org/2000/svg";
let decoded = { page: null };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function pictureOf(page) {
  if (decoded.page !== page) {
    const image = element("img", { src: page.picture });
    decoded = { page, image: image.decode().then(() => image) };
  }
  return decoded.image;
}

// A canvas of an item, with margins in its own height. Null if its page has no picture.
export async function cropOf(item, { beside = 0, over = 0, height = 128 } = {}) {
  if (!item.page.picture) return null;
  const [x, y, wide, high] = item.shown ?? [0, 0, ...item.page.size];
  const [left, top] = [Math.max(0, x - beside * high), Math.max(0, y - over * high)];
  const [right, bottom] = [x + wide + beside * high, y + high + over * high].map((end, axis) => Math.min(end, item.page.size[axis]));
  const scale = Math.min(height / Math.max(1, bottom - top), 1000 / Math.max(1, right - left));
  const [width, depth] = [right - left, bottom - top].map((side) => Math.max(1, Math.round(scale * side)));
  const canvas = element("canvas", { width, height: depth });
  canvas.getContext("2d").drawImage(await pictureOf(item.page), left, top, right - left, bottom - top, 0, 0, width, depth);
  return canvas;
}

export const showsWords = (checking, item) => item.column && "not_a_number" in item.notes && !checking.text(item);

export class PageView {
  page = null;
  #marks = new Map(); // By item: its outline, its label and its cell.
  #current = null;

  constructor(root, onPick = () => {}) {
    Object.assign(this, { root, onPick });
    root.classList.add("shown-page");
  }

  show(page, checking) {
    Object.assign(this, { page, checking });
    this.#marks.clear();
    const notices = [page.error, ...page.warnings].filter(Boolean);
    const others = page.items.filter((item) => !item.column);
    const answers = element(
      "section",
      { className: "answers", ariaLabel: "What was read" },
      element("ul", {}, ...notices.map(({ message }) => element("li", {}, message))),
      ...page.grids.map((rows, index) => this.#table(`Table ${index + 1}`, rows.map((row) => row.map((item) => this.#cell(item))))),
    );
    const named = (item) => element("th", { scope: "row" }, [checking.regions && item.field, item.place].filter(Boolean).join(", ") || "number");
    if (others.length) {
      const caption = checking.regions ? "Fields" : page.grids.length ? "Outside the tables" : "Numbers";
      answers.append(this.#table(caption, others.map((item) => [named(item), this.#cell(item)])));
    }
    this.root.replaceChildren(...(page.picture ? [this.#picture()] : []), answers);
    this.update();
  }

  // After an answer was accepted, which may mend or break the sums of others.
  update(current = this.#current) {
    this.#current = current;
    for (const [item, { outline, label, cell }] of this.#marks) {
      const [text, state] = [this.checking.text(item), this.checking.state(item)];
      for (const mark of [outline, cell].filter(Boolean)) mark.setAttribute("class", `${state}${item === current ? " current" : ""}`);
      if (label) label.textContent = text;
      if (!showsWords(this.checking, item)) cell.textContent = text;
      cell.title = [state, ...Object.values(item.notes)].join("; ");
    }
  }

  #table(caption, rows) {
    const table = element("table", {}, element("caption", {}, caption), ...rows.map((cells) => element("tr", {}, ...cells)));
    table.querySelector("td").tabIndex = 0;
    table.addEventListener("keydown", (event) => this.#press(event));
    return table;
  }

  #cell(item) {
    const cell = element("td", { tabIndex: -1, onclick: () => this.onPick(item) });
    this.#marks.set(item, { cell });
    if (showsWords(this.checking, item)) {
      cropOf(item, { height: 54 }).then((canvas) => canvas && showsWords(this.checking, item) && cell.replaceChildren(Object.assign(canvas, { role: "img", ariaLabel: "words" })));
    }
    return cell;
  }

  #press(event) {
    const { target: cell, key } = event;
    const inRow = (row) => row?.cells?.[cell.cellIndex];
    const next = {
      ArrowLeft: cell.previousElementSibling,
      ArrowRight: cell.nextElementSibling,
      ArrowUp: inRow(cell.parentElement.previousElementSibling),
      ArrowDown: inRow(cell.parentElement.nextElementSibling),
    }[key];
    if (key === "Enter") cell.click();
    else if (next?.tagName === "TD") next.focus();
    else return;
    event.preventDefault();
  }

  #picture() {
    const [width, height] = this.page.size;
    const picture = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The page, with what was read drawn on it" });
    picture.append(shape("image", { href: this.page.picture, width, height }));
    const labels = [];
    for (const item of this.page.items.filter(({ shown }) => shown)) {
      const [x, y, wide, high] = item.shown;
      const size = Math.min(Math.max(0.4 * Math.min(high, wide), width / 70), width / 25);
      const outline = picture.appendChild(shape("rect", { x, y, width: wide, height: high }));
      const label = shape("text", { x: x + wide - size / 5, y: y + (item.column ? size : 0.3 * size), "font-size": size, "text-anchor": "end" });
      outline.addEventListener("click", () => this.onPick(item));
      Object.assign(this.#marks.get(item), { outline, label });
      labels.push(label);
    }
    picture.append(...labels);
    return picture;
  }
}

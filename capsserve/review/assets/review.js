// Walks a person through the doubtful answers, the worst first. A report and the server's page both show this.
"use strict";

function saveFile(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

class Review {
  item = null;
  #parts = {};
  #place = 0; // Among the doubts.

  // `cropOf` gives an item's picture as a URL, or a promise of one. `onShow` hears of each item that is shown.
  constructor(root, checking, { cropOf, locate, onShow = () => {} }) {
    Object.assign(this, { checking, cropOf, locate, onShow });
    const part = (name, tag, properties = {}, ...children) => {
      const made = Object.assign(document.createElement(tag), { className: `review-${name}`, ...properties });
      made.append(...children);
      return (this.#parts[name] = made);
    };
    const button = (name, label, onclick) => part(name, "button", { type: "button", onclick }, label);
    const answer = part("answer", "input", { id: "review-answer", autocomplete: "off", spellcheck: false });
    const file = part("file", "input", { type: "file", accept: ".csv", hidden: true, onchange: () => this.#open() });
    root.replaceChildren(
      part("bar", "div", {}, part("status", "span", { role: "status" }),
        button("save", "Save the corrected table", () => this.save()), button("open", "Open a saved table", () => file.click()), file),
      part("card", "div", {},
        part("crop", "img", { alt: "The writing" }),
        part("form", "div", {},
          part("title", "label", { htmlFor: answer.id }), answer,
          part("buttons", "div", {},
            button("accept", "Accept", () => this.#accept(false)), button("insist", "It is written so", () => this.#accept(true)),
            button("back", "Back", () => this.#move(-1)), button("skip", "Skip", () => this.#move(1))),
          part("notes", "small"))),
      part("problem", "p", { role: "alert" }),
      part("keys", "small", {}, "Type what is written. Enter accepts, Escape restores, the arrow keys move, and Ctrl+S saves."),
    );
    answer.addEventListener("keydown", (event) => this.#press(event));
    answer.addEventListener("input", () => this.#object(null));
    root.ownerDocument.onkeydown = (event) => {
      if (event.key.toLowerCase() !== "s" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.save();
    };
    this.#object(null);
  }

  // After pages were added, or to begin with. What the person is typing stays.
  refresh(focus = false) {
    if (this.item) this.#place = Math.max(this.checking.doubts.indexOf(this.item), 0);
    else this.show(this.#next(), focus);
    this.#count();
  }

  async show(item, focus = true) {
    const { card, keys, answer, title, notes, crop } = this.#parts;
    this.item = item ?? null;
    card.hidden = keys.hidden = !item;
    this.#object(null);
    this.#count();
    this.onShow(this.item);
    if (!item) return;
    if (this.checking.doubts.includes(item)) this.#place = this.checking.doubts.indexOf(item);
    const { source, page } = item.page;
    const name = [this.checking.regions && item.field, item.place].filter(Boolean).join(", ");
    title.textContent = [name, `${source}${page ? `, page ${page}` : ""}`].filter(Boolean).join(" · ");
    const read = `Read as ${item.text || "empty"}, at ${(Math.floor(1000 * item.confidence) / 1000).toFixed(3)}`;
    notes.textContent = `${[read, ...Object.values(item.notes)].join("; ")}.`;
    card.dataset.state = this.checking.state(item);
    answer.value = this.checking.text(item);
    if (focus) {
      answer.focus({ preventScroll: true });
      answer.select();
    }
    crop.hidden = true;
    const url = await this.cropOf(item);
    if (item === this.item && url) Object.assign(crop, { src: url, hidden: false });
  }

  save() {
    saveFile(CorrectedTable.write(this.checking, this.locate), "corrected.csv");
    this.onSaved?.();
  }

  #next() {
    const { doubts } = this.checking;
    return [...doubts.slice(this.#place), ...doubts.slice(0, this.#place)].find((item) => !this.checking.isChecked(item));
  }

  #count() {
    const { doubts, checkedDoubts } = this.checking;
    this.#parts.status.textContent = doubts.length ? `${checkedDoubts} of ${doubts.length} checked` : "Nothing is doubtful";
  }

  #object(objection) {
    const { problem, insist, answer } = this.#parts;
    const way = objection?.mayStand ? " If the paper says so, press Shift+Enter." : "";
    Object.assign(problem, { textContent: objection ? objection.message + way : "", hidden: !objection });
    insist.hidden = !objection?.mayStand;
    answer.ariaInvalid = `${Boolean(objection)}`;
  }

  #accept(insisting) {
    const { item, checking } = this;
    const typed = this.#parts.answer.value.trim();
    const isBox = checking.regionOf(item).type === "checkbox";
    const text = isBox ? typed.toUpperCase() : /\p{L}/u.test(typed) ? typed : typed.replace(/\s/g, "");
    const objection = checking.objection(item, text);
    if (objection && !(insisting && objection.mayStand)) {
      this.#object(objection);
      this.#parts.answer.focus();
      this.#parts.answer.select();
      return;
    }
    checking.accept([[item, text]]);
    this.show(this.#next());
    if (!this.item) this.#parts.save.focus();
  }

  #move(step) {
    const { doubts } = this.checking;
    if (doubts.length) this.show(doubts.at((this.#place + step) % doubts.length));
  }

  #press(event) {
    const action = {
      Enter: () => this.#accept(event.shiftKey),
      Escape: () => this.show(this.item),
      ArrowDown: () => this.#move(1),
      ArrowUp: () => this.#move(-1),
    }[event.key];
    if (!action || event.isComposing) return;
    event.preventDefault();
    action();
  }

  async #open() {
    const [file] = this.#parts.file.files;
    try {
      const { entries, strangers } = CorrectedTable.read(this.checking, await file.text());
      const isSound = ([item, text]) => this.checking.objection(item, text)?.mayStand ?? !this.checking.objection(item, text);
      const unsound = entries.filter((entry) => !isSound(entry));
      this.checking.accept(entries.filter(isSound));
      this.show(this.#next());
      const notes = [strangers && `${strangers} of its rows are of other pages`, unsound.length && `${unsound.length} of its answers are no numbers`];
      if (notes.some(Boolean)) throw new Error(`Left out of ${file.name}: ${notes.filter(Boolean).join(", and ")}.`);
    } catch (error) {
      this.#object({ message: error.message });
    }
    this.#parts.file.value = ""; // So that choosing the same file again is a change too.
  }
}

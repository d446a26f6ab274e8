// The template editor. The server finds the printed boxes and reads the trial page; the template lives only here.

import { $, ask, attempt, counted, element, onChosen, upload } from "./common.js";
import { Draft } from "./draft.js";
import { PageView } from "./page-view.js";
import { RegionForm } from "./region-form.js";
import { Sheet } from "./sheet.js";
import { Store } from "./store.js";
import { holdsItsForm, readTemplate, withForm } from "./templates.js";

const UNNAMED = /^field_\d+$/;
const SURE = 0.9;

const store = new Store("template");
const sheet = new Sheet($("sheet"), { onSelect: showSelection, onEnter: () => regionForm.focusName() });
const regionForm = new RegionForm(sheet);
const trial = new PageView($("tried"));

let draft = null;
let lacksForm = null; // A template that was opened, and whose form a page cannot get by itself.
let unsaved = false;

const mayDiscard = () => !unsaved || confirm("Your changes are not downloaded. Discard them?");

function keep() {
  const { reference, ...template } = draft.template;
  store.put(["work"], { template, unsaved });
}

function changed() {
  unsaved = true;
  sheet.faulty = null;
  keep();
  showDraft();
}

async function edit(template, isUnsaved = false) {
  const picture = element("img", { src: template.reference });
  await picture.decode();
  $("reference").src = template.reference;
  sheet.draft = draft = new Draft({ ...template, page_size: template.page_size ?? [picture.naturalWidth, picture.naturalHeight] }, changed);
  unsaved = isUnsaved;
  store.put(["reference"], template.reference);
  keep();
  awaitForm(null);
  showTrial(false);
  showDraft();
  sheet.select([]);
  for (const button of document.querySelectorAll("[data-needs-form]")) button.disabled = false;
  return `Regions: ${template.regions.length}`;
}

function showDraft() {
  const options = () => draft.regions.map(({ name }) => new Option(name));
  const total = $("total").value;
  sheet.redraw();
  $("regions").replaceChildren(...options());
  $("total").replaceChildren(...options());
  $("total").value = total;
  $("checks").replaceChildren(
    ...draft.sums.map((sum) => {
      const names = sum.map(({ name }) => name);
      const remove = () => draft.change(() => (draft.sums = draft.sums.filter((each) => each !== sum)));
      return element("li", {}, `${names.slice(0, -1).join(" + ")} = ${names.at(-1)}`, element("button", { type: "button", onclick: remove }, "Remove the sum"));
    }),
  );
  [$("undo").disabled, $("redo").disabled] = [!draft.canUndo, !draft.canRedo];
  markSelected();
}

function markSelected() {
  const selected = new Set(sheet.selected);
  draft.regions.forEach((region, place) => ($("regions").options[place].selected = selected.has(region)));
  $("sum").disabled = !selected.size;
}

function showSelection() {
  markSelected();
  regionForm.show();
}

function showTrial(isShown) {
  [$("trial").hidden, $("editor").hidden] = [!isShown, isShown];
}

function awaitForm(template) {
  lacksForm = template;
  $("waiting").hidden = !template;
}

async function openForm([file]) {
  if (!mayDiscard()) return null;
  const { page_size, regions, reference } = await upload("v1/template", { image: file });
  return edit({ page_size, regions, reference });
}

async function openTemplate([file]) {
  const opened = await readTemplate(file);
  if (holdsItsForm(opened)) return mayDiscard() ? edit(opened) : null;
  awaitForm(opened);
  return `Now choose the blank form on which the boxes of ${file.name} were measured.`;
}

async function takeForm([file]) {
  return mayDiscard() ? edit(await withForm(lacksForm, file)) : null;
}

function blame(region, message) {
  if (region) {
    showTrial(false);
    sheet.faulty = region;
    sheet.select([region]);
    sheet.reveal(region);
  }
  return new Error(message);
}

async function read(page) {
  const fault = draft.faultyName();
  if (fault) throw blame(fault.region, fault.message);
  try {
    return await upload("v1/review", { image: page, template: JSON.stringify(draft.template) });
  } catch (error) {
    const [, place, cause] = /regions\.(\d+)[.:] ?(.*)/.exec(error.message) ?? [];
    const region = draft.regions[place] ?? draft.regions.find(({ name }) => error.message.includes(`: '${name}' `));
    throw region ? blame(region, `${region.name}: ${cause ?? error.message}`) : error;
  }
}

async function tryPage([file]) {
  const { pages, regions } = await read(file);
  if (pages[0].error) throw new Error(pages[0].error.message);
  const checking = new Checking({ regions, threshold: SURE });
  trial.show(checking.add(pages[0]), checking);
  showTrial(true);
  return `Read ${file.name}: ${counted(checking.doubts.length, "doubtful answer")}, marked in colour.`;
}

// The work stays in this browser, so a template that would be refused is not handed out.
async function download() {
  const content = Uint8Array.from(atob(draft.rest.reference.split(",")[1]), (character) => character.charCodeAt(0));
  let unchecked = "";
  try {
    await read(new File([content], "the form"));
  } catch (error) {
    if (!error.mayPass) throw error;
    unchecked = " The server could not check it.";
  }
  const href = URL.createObjectURL(new Blob([JSON.stringify(draft.template, null, 2)], { type: "application/json" }));
  element("a", { href, download: "template.json" }).click();
  unsaved = false;
  keep();
  return `Saved template.json, which holds the picture of the form too.${unchecked}`;
}

function reorder(step) {
  const selected = new Set(sheet.selected);
  draft.change(() => {
    const { regions } = draft;
    const places = [...regions.keys()];
    for (const place of step < 0 ? places : places.reverse()) {
      const other = regions[place + step];
      if (selected.has(regions[place]) && other && !selected.has(other)) [regions[place], regions[place + step]] = [other, regions[place]];
    }
  });
}

function join() {
  const { selected } = sheet;
  const [left, top] = [0, 1].map((axis) => Math.min(...selected.map(({ box }) => box[axis])));
  const [right, bottom] = [0, 1].map((axis) => Math.max(...selected.map(({ box }) => box[axis] + box[axis + 2])));
  const kind = Symbol("join");
  sheet.remove(selected, kind);
  sheet.add([left, top, right - left, bottom - top], kind, { type: "table" });
  regionForm.focusName();
}

function addSum() {
  const total = draft.regions[$("total").selectedIndex];
  const addends = sheet.selected.filter((region) => region !== total);
  if (!total || !addends.length) throw new Error("Select the regions that add up, and choose another as their total.");
  draft.change(() => draft.sums.push([...addends, total]));
}

function travel(backwards) {
  const places = sheet.selected.map((region) => draft.regions.indexOf(region));
  if (backwards) draft.undo();
  else draft.redo();
  sheet.select(places.map((place) => draft.regions[place]).filter(Boolean));
}

for (const button of document.querySelectorAll("[data-opens]")) {
  button.addEventListener("click", () => $(button.dataset.opens).click());
}
const restored = Promise.all([store.all("work"), store.all("reference")]).then(([[work], [reference]]) =>
  work && reference ? attempt("", () => edit({ ...work.template, reference }, work.unsaved)) : null,
);
const choosers = { "form-file": openForm, "template-file": openTemplate, "reference-file": takeForm, "page-file": tryPage };
for (const [id, action] of Object.entries(choosers)) {
  onChosen(id, (files) => restored.then(() => attempt(`Reading ${files[0].name}…`, () => action(files))));
}
const buttons = {
  download: () => attempt("Checking the template…", download),
  "give-up": () => attempt("", () => awaitForm(null)),
  back: () => showTrial(false),
  undo: () => travel(true),
  redo: () => travel(false),
  add: () => sheet.add([0.4, 0.1, 0.2, 0.05].map((share, axis) => Math.ceil(share * sheet.size[axis % 2]))),
  prune: () => sheet.remove(draft.regions.filter(({ name }) => UNNAMED.test(name))),
  remove: () => sheet.remove(sheet.selected),
  earlier: () => reorder(-1),
  later: () => reorder(1),
  join,
  sum: () => attempt("", addSum),
};
for (const [id, action] of Object.entries(buttons)) $(id).addEventListener("click", action);
$("regions").addEventListener("change", ({ target }) => sheet.select([...target.selectedOptions].map(({ index }) => draft.regions[index])));
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt("", () => ask("v1/models").then(() => "The key is right."));
});
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!draft || !(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key) || event.target.id === "key") return;
  event.preventDefault();
  travel(key === "z" && !event.shiftKey);
});
addEventListener("beforeunload", (event) => unsaved && store.isAtRisk && event.preventDefault());

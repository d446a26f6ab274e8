// The template editor. The server finds the printed boxes and reads the trial page; the template lives only here.

import { $, ask, element, percent } from "./common.js";
import { Sheet } from "./sheet.js";

const TYPES = ["integer", "decimal", "date"];
const UNNAMED = /^field_\d+$/;
const inputs = $("region").elements;
const optional = [...$("region").querySelectorAll("[data-for]")];

let reference = null;
let awaitingForm = null; // A template whose reference is a path, which a page cannot open.
let unsaved = false;

const sheet = new Sheet($("sheet"), {
  onSelect: showRegion,
  onChange: () => (unsaved = true),
  onEnter: () => inputs.name.select(),
});

const template = () => ({ page_size: sheet.size, regions: sheet.regions, reference });

function upload(path, parts) {
  const body = new FormData();
  for (const [name, part] of Object.entries(parts)) body.append(name, part);
  const size = [...body.values()].reduce((sum, part) => sum + (part.size ?? part.length), 0);
  return ask(path, { method: "POST", body, size });
}

// Runs one of the user's actions, and shows how it went.
async function attempt(doing, action) {
  $("error").hidden = true;
  $("status").textContent = doing;
  try {
    $("status").textContent = (await action()) ?? "";
  } catch (error) {
    $("status").textContent = "";
    $("error").textContent = error.message;
    $("error").hidden = false;
  }
}

const mayDiscard = () => !unsaved || confirm("Your changes are not downloaded. Discard them?");

async function edit(opened) {
  const picture = Object.assign(new Image(), { src: opened.reference });
  await picture.decode();
  $("reference").src = reference = opened.reference;
  sheet.show(opened.regions, opened.page_size ?? [picture.naturalWidth, picture.naturalHeight]);
  unsaved = $("editor").hidden = false;
  $("fields").hidden = true;
  $("warnings").replaceChildren();
  for (const button of document.querySelectorAll("[data-needs-form]")) button.disabled = false;
  return `Regions: ${opened.regions.length}`;
}

async function openForm(file) {
  if (!awaitingForm && !mayDiscard()) return null;
  const draft = await upload("v1/template", { image: file });
  const opened = { ...draft, ...awaitingForm, reference: draft.reference };
  awaitingForm = null;
  return edit(opened);
}

async function openTemplate(file) {
  const opened = await new Response(file).json().catch(() => null);
  if (!Array.isArray(opened?.regions) || !opened.regions.every((region) => region?.box?.length === 4)) {
    throw new Error(`${file.name} is not a template: it needs regions, each with a box.`);
  }
  if (!mayDiscard()) return null;
  awaitingForm = opened.reference?.startsWith("data:image/") ? null : opened;
  return awaitingForm ? "Now choose the blank form on which its boxes were measured." : edit(opened);
}

async function read(page) {
  const answer = await upload("v1/predict", { image: page, template: JSON.stringify(template()), pages: "first" });
  return answer.predictions[0];
}

async function tryPage(file) {
  $("fields").hidden = true;
  $("warnings").replaceChildren();
  const { fields, warnings } = await read(file);
  const rows = Object.entries(fields).map(([name, { text, value, confidence }]) => {
    const cells = [text ?? "", value ?? "", confidence === null ? "" : percent(confidence)];
    return element("tr", {}, element("th", { scope: "row" }, name), ...cells.map((cell) => element("td", {}, cell)));
  });
  $("fields").tBodies[0].replaceChildren(...rows);
  $("fields").hidden = false;
  $("warnings").append(...warnings.map((warning) => element("li", {}, warning.message)));
  return `Read ${file.name}.`;
}

// It is saved before it is checked, so that no work is lost to a mistake in one region.
async function download() {
  const href = URL.createObjectURL(new Blob([JSON.stringify(template(), null, 2)], { type: "application/json" }));
  element("a", { href, download: "template.json" }).click();
  unsaved = false;
  const content = Uint8Array.from(atob(reference.split(",")[1]), (character) => character.charCodeAt(0));
  await read(new File([content], "the form"));
  return "Saved template.json, which holds the picture of the form too.";
}

function showRegion(region) {
  $("region").hidden = !region;
  if (!region) return;
  inputs.name.value = region.name;
  inputs.holds.value = region.type ?? region.digits ?? "number";
  showInputs();
  for (const { control } of optional) control.value = region[control.name] ?? "";
  inputs.decimal_mark.value = region.decimal_mark === "," ? "," : "";
}

function showInputs() {
  const holds = inputs.holds.value;
  for (const label of optional) label.hidden = !label.dataset.for.split(" ").includes(holds);
  inputs.min.type = inputs.max.type = holds === "date" ? "date" : "number";
}

function storeRegion() {
  const region = sheet.selected;
  const holds = inputs.holds.value;
  showInputs();
  for (const key of ["type", "digits", ...optional.map((label) => label.control.name)]) delete region[key];
  region.name = inputs.name.value.trim();
  region[TYPES.includes(holds) ? "type" : "digits"] = holds;
  for (const { control, hidden } of optional) {
    if (!hidden && control.value) region[control.name] = control.type === "number" ? Number(control.value) : control.value;
  }
  sheet.redraw(region);
  unsaved = true;
}

for (const button of document.querySelectorAll("[data-opens]")) {
  button.addEventListener("click", () => $(button.dataset.opens).click());
}
for (const [id, action] of Object.entries({ "form-file": openForm, "template-file": openTemplate, "page-file": tryPage })) {
  $(id).addEventListener("change", ({ target }) => {
    const [file] = target.files;
    target.value = ""; // So that choosing the same file again is a change too.
    if (file) attempt(`Reading ${file.name}…`, () => action(file));
  });
}
$("download").addEventListener("click", () => attempt("Checking the template…", download));
$("region").addEventListener("input", storeRegion);
$("region").addEventListener("submit", (event) => event.preventDefault());
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt("", () => ask("v1/models").then(() => "The key is right."));
});
$("add").addEventListener("click", () => {
  const [width, height] = sheet.size;
  sheet.add([0.4 * width, 0.1 * height, 0.2 * width, 0.05 * height].map(Math.ceil));
});
$("remove").addEventListener("click", () => sheet.remove(sheet.selected));
$("prune").addEventListener("click", () => {
  for (const region of sheet.regions) if (UNNAMED.test(region.name)) sheet.remove(region);
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

// Sends the picture to /v1/predict and shows the answer. Text from the server is only ever set as text.

import { $, ask, element, percent } from "./common.js";
import { Pad } from "./pad.js";

const pad = new Pad($("pad"), $("pen"), $("boxes"), () => read(pad.toFile()), forget);

const MODES = {
  auto: "whatever is there",
  1: "exactly one digit",
  2: "two overlapping",
  row: "a row of digits",
  number: "a number, with its signs",
};
// The server's words for these name options of the API.
const ADVICE = {
  several_digits: "There seem to be several digits side by side, so some may be missing.",
  several_lines: "There is more than one line of writing, and only one was read: choose “whatever is there”.",
  multiple_pages: "Only the picture's first frame was read.",
};

const MOST_NOTES = 6;

let models = [];
let picture = null;
let inFlight = null;

async function loadModels() {
  ({ models } = await ask("v1/models"));
  $("model").replaceChildren(...models.map((model) => new Option(model.name, model.name)));
  showModel();
}

function chosenModel() {
  return models[$("model").selectedIndex];
}

function reads(model, mode) {
  return mode === "auto" || (mode > 0 ? model.digit_counts.includes(Number(mode)) : model.rows);
}

function abilities(model) {
  const kinds = { 1: "single digits", 2: "overlapping pairs", number: "written numbers" };
  const listed = (able, type) =>
    new Intl.ListFormat("en", { type }).format(
      Object.keys(kinds)
        .filter((mode) => reads(model, mode) === able)
        .map((mode) => kinds[mode]),
    );
  const lacking = listed(false, "disjunction");
  return `${model.name} reads ${listed(true, "conjunction")}${lacking && `, but not ${lacking}`}.`;
}

function showModel() {
  const model = chosenModel();
  for (const option of $("digits").options) option.disabled = !reads(model, option.value);
  $("abilities").textContent = abilities(model);
  $("engine").textContent = `${model.name} ${model.model_version} on ${model.backend}, ${model.device}`;
}

// `file` may be a promise: a drawing takes a moment to become one, and may be cleared meanwhile.
async function read(file, previewed = null) {
  picture = file;
  inFlight?.abort();
  const { signal } = (inFlight = new AbortController());
  showBusy(true);
  try {
    if (!models.length) await loadModels();
    const [model, mode] = [chosenModel(), $("digits").value];
    if (!reads(model, mode)) throw new Error(`${abilities(model)} Choose another model, or another way to read.`);
    const prediction = await predict(await file, model, mode, signal);
    await previewed;
    if (!signal.aborted) showPrediction(prediction, model);
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

async function predict(file, model, digits, signal) {
  signal.throwIfAborted();
  const query = new URLSearchParams({ model: model.name, digits, crop: true, reconstructions: model.reconstructions });
  const body = new FormData();
  body.append("image", file);
  return (await ask(`v1/predict?${query}`, { method: "POST", body, signal, size: file.size })).predictions[0];
}

function readPhoto(file) {
  if (file) read(file, pad.showPhoto(file));
}

function readAgain() {
  if (picture) read(picture);
}

function tryAgain() {
  if (picture) read(picture);
  else loadModels().then(forget, showError);
}

function forget() {
  picture = null;
  inFlight?.abort();
  showText("", "The answer appears here.");
}

function showBusy(busy) {
  $("reading").ariaBusy = `${busy}`;
  $("progress").hidden = !busy;
  $("retry").hidden = true;
}

function showText(answer, detail) {
  showBusy(false);
  $("answer").textContent = answer;
  $("detail").textContent = detail;
  $("warnings").replaceChildren();
  pad.outline([]);
  $("error").hidden = $("evidence").hidden = true;
}

function showError(error) {
  showText("", "");
  $("error").textContent = error.message;
  $("error").hidden = false;
  $("retry").hidden = !error.mayPass;
}

function showPrediction(prediction, model) {
  const { kind, digits, labels, confidence, scores, warnings, crop, reconstructions = [] } = prediction;
  const chances = prediction.digit_confidences;
  showText(wording(prediction), `Confidence ${percent(confidence)}`);
  $("answer").classList.toggle("many", kind === "page" || kind === "document");
  const notes = warnings.slice(0, MOST_NOTES).map(({ code, message }) => ADVICE[code] ?? message);
  if (warnings.length > MOST_NOTES) notes.push(`And ${warnings.length - MOST_NOTES} more.`);
  $("warnings").append(...notes.map((note) => element("li", {}, note)));
  pad.outline(kind === "document" ? [] : (prediction.numbers?.flatMap(({ box }) => (box ? [box] : [])) ?? prediction.boxes));
  if (!crop) return;
  $("pictures").replaceChildren(
    figure(crop, "Model input"),
    ...reconstructions.map((image, place) =>
      figure(image, chances ? `${labels[place]}: ${percent(chances[place])}` : `The ${labels[place]} alone`),
    ),
  );
  $("scores").replaceChildren(
    ...scores.map((score, digit) => scoreRow(model.labels[digit], score, digits.includes(digit))),
  );
  $("evidence").hidden = false;
}

function wording({ kind, labels, text, pages, tables, numbers }) {
  if (kind === "document") return pages.map((page) => `Page ${page.page}\n${page.error?.message ?? wording(page)}`).join("\n\n");
  // Where all the numbers stand in tables, their empty cells keep the columns apart.
  const grids = (tables ?? []).map(({ rows }) => rows.map((row) => row.map((cell) => cell.text)).filter((row) => row.some(Boolean)));
  if (numbers && grids.flat(2).filter(Boolean).length === numbers.length) {
    return grids.map((rows) => rows.map((row) => row.join("\t")).join("\n")).join("\n\n");
  }
  return kind === "overlap" ? labels.join(" and ") : text || "No digit";
}

// `channels` is [C][H][W] in 0..1.
function figure(channels, caption) {
  const [height, width] = [channels[0].length, channels[0][0].length];
  const planes = [0, 1, 2].map((colour) => (channels[colour] ?? channels[0]).flat());
  const pixels = planes[0].flatMap((_, at) => [...planes.map((plane) => 255 * plane[at]), 255]);
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: caption });
  canvas.style.width = `${(5 * width) / height}rem`;
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), width), 0, 0);
  return element("figure", {}, canvas, element("figcaption", {}, caption));
}

function scoreRow(label, score, chosen) {
  const bar = element("div", { className: "bar" });
  bar.style.width = `${100 * score}%`;
  const cells = [element("th", { scope: "row" }, label), element("td", {}, bar), element("td", {}, score.toFixed(2))];
  return element("tr", { className: chosen ? "chosen" : "" }, ...cells);
}

$("choose").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", (event) => {
  readPhoto(event.target.files[0]);
  event.target.value = ""; // So that choosing the same file again is a change too.
});
$("clear").addEventListener("click", () => {
  pad.clear();
  forget();
});
$("model").addEventListener("change", () => {
  showModel();
  readAgain();
});
$("digits").addEventListener("change", readAgain);
$("retry").addEventListener("click", tryAgain);
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  tryAgain();
});

document.addEventListener("paste", (event) => readPhoto(event.clipboardData.files[0]));
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dropping"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  const [file] = event.dataTransfer.files;
  if (file) readPhoto(file);
  else showError(new Error("That is not a file. Save the picture first, then drop it here."));
});

$("digits").append(...["auto", 1, 2, "row", "number"].map((mode) => new Option(MODES[mode], mode)));
loadModels().catch(showError);

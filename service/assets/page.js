// Sends the picture to /v1/predict and shows the answer. Text from the server is only ever set as text.

import { $, ask, element, percent } from "./common.js";
import { Pad } from "./pad.js";

const pad = new Pad($("pad"), $("pen"), $("boxes"), async () => read(await pad.toFile()), forget);

const MODES = { auto: "automatic", 1: "exactly one digit", 2: "two overlapping", row: "a row of digits", number: "a number, with its signs" };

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

function showModel() {
  const model = chosenModel();
  const modes = ["auto", ...model.digit_counts.filter((count) => count > 0), ...(model.rows ? ["row", "number"] : [])];
  const before = $("digits").value;
  $("digits").replaceChildren(...modes.map((mode) => new Option(MODES[mode], mode, false, `${mode}` === before)));
  $("engine").textContent = `${model.name} on ${model.backend}, ${model.device}`;
}

async function read(file, previewed = null) {
  picture = file;
  inFlight?.abort();
  const { signal } = (inFlight = new AbortController());
  $("reading").ariaBusy = "true";
  try {
    if (!models.length) await loadModels();
    const model = chosenModel();
    const query = { model: model.name, digits: $("digits").value, crop: true, reconstructions: model.reconstructions };
    const body = new FormData();
    body.append("image", file);
    const answer = await ask(`v1/predict?${new URLSearchParams(query)}`, { method: "POST", body, signal });
    await previewed;
    if (!signal.aborted) showPrediction(answer.predictions[0], model);
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

function readPhoto(file) {
  if (file) read(file, pad.showPhoto(file));
}

function readAgain() {
  if (picture) read(picture);
}

function forget() {
  picture = null;
  inFlight?.abort();
  showText("", "The answer appears here.");
}

function showText(answer, detail) {
  $("reading").ariaBusy = "false";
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
}

function showPrediction(prediction, model) {
  const { digits, labels, text, confidence, scores, warnings, crop, reconstructions = [] } = prediction;
  const chances = prediction.digit_confidences;
  showText((text ?? labels.join(" and ")) || "No digit", `Confidence ${percent(confidence)}`);
  $("warnings").append(...warnings.map((warning) => element("li", {}, warning.message)));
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
  pad.outline(prediction.boxes);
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
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  loadModels().then(() => (picture ? read(picture) : forget()), showError);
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

loadModels().catch(showError);

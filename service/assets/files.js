// The job: files in, their doubtful answers checked, a workbook out.

import { $, ask, attempt, counted, onChosen } from "./common.js";
import { PageView, cropOf } from "./page-view.js";
import { pagesOf, unreadPage } from "./reading.js";
import { Store } from "./store.js";
import { readTemplate, withForm } from "./templates.js";
import { workbookOf } from "./workbook.js";

const SURE = 0.9;
const [NONE, FROM_FILE, OWN] = ["", "?", "*"]; // Choices of template. No server's template can have these names.

const store = new Store("files");
const view = new PageView($("page"), (item) => review.show(item));

// `waiting` are the files that are not read to their end: each with its name here, and its next page.
let job = { template: null, templateName: "", regions: null, waiting: [] };
let checking, review;
let reading = null; // While files are read, what stops that.
let lacksForm = null; // A template whose reference is a path.
let downloaded = true;

const saveJob = () => store.put(["job"], job);

function startChecking(accepted) {
  const onChange = () => {
    downloaded = false;
    store.put(["accepted"], checking.stored);
    checking.pages.forEach(label);
    view.update();
  };
  checking = new Checking({ regions: job.regions, threshold: SURE, accepted, onChange });
  const margins = (item) => (item.column || checking.regions ? { beside: 0.5, over: 0.3 } : { beside: 2, over: 0.8 });
  review = new Review($("review"), checking, {
    cropOf: async (item) => (await cropOf(item, margins(item)))?.toDataURL(),
    onShow: (item) => {
      if (item && item.page !== view.page) showPage(checking.pages.indexOf(item.page));
      if (view.page) view.update(item);
    },
  });
  view.page = null;
  $("pages").replaceChildren();
}

function label(page, index) {
  const open = page.items.filter((item) => checking.isDoubtful(item) && !checking.isChecked(item)).length;
  const state = page.error ? " (not read)" : open ? ` (${open} to check)` : "";
  const text = `${page.source}${page.page ? `, page ${page.page}` : ""}${state}`;
  if (!$("pages").options[index]) $("pages").append(new Option(text));
  else if ($("pages").options[index].text !== text) $("pages").options[index].text = text;
}

function showPage(index) {
  if (!checking.pages[index]) return;
  $("pages").selectedIndex = index;
  view.show(checking.pages[index], checking);
}

function add(page) {
  label(checking.add(page), checking.pages.length - 1);
}

function showState() {
  const hasPages = checking.pages.length > 0;
  for (const id of ["job", "workbook"]) $(id).hidden = !hasPages;
  $("clear").hidden = !(hasPages || job.waiting.length) || Boolean(reading);
  $("empty").hidden = hasPages || Boolean(reading);
  $("template").disabled = hasPages || Boolean(reading);
  $("working").hidden = !reading;
  $("resume").hidden = Boolean(reading) || !job.waiting.length;
  if (hasPages && !view.page) showPage(0);
}

function summary() {
  const failed = checking.pages.filter(({ error }) => error).length;
  const parts = [`${counted(checking.pages.length - failed, "page")} read`, failed && `${failed} could not be read`];
  return `${[...parts, job.waiting.length && `${counted(job.waiting.length, "file")} not read to the end`].filter(Boolean).join(", ")}.`;
}

function enqueue(files) {
  const taken = new Set([...checking.pages.map(({ source }) => source), ...job.waiting.map(({ name }) => name)]);
  for (const file of files) {
    let name = file.name;
    for (let copy = 2; taken.has(name); copy += 1) name = `${file.name} (${copy})`;
    taken.add(name);
    job.waiting.push({ file, name, next: 1 });
  }
  readWaiting();
}

async function readWaiting() {
  if (reading || !job.waiting.length) return;
  const { signal } = (reading = new AbortController());
  let filesDone = 0;
  saveJob();
  showState();
  await attempt("Reading…", async () => {
    try {
      if (lacksForm) throw new Error("Choose the template's blank form first.");
      for (; job.waiting.length; filesDone += 1) {
        const [entry] = job.waiting;
        for await (const { page, pageCount, regions } of pagesOf(entry.file, job.template, entry.next, signal)) {
          if (regions && !job.regions) takeRegions(regions);
          const own = { ...page, source: entry.name };
          store.put(["page", checking.pages.length], own);
          add(own);
          Object.assign($("done"), { max: filesDone + job.waiting.length, value: filesDone + entry.next / pageCount });
          $("status").textContent = `Reading ${entry.name}: page ${entry.next} of ${pageCount}. ${counted(job.waiting.length - 1, "more file")} to go.`;
          entry.next += 1;
          downloaded = false;
          saveJob();
          showState();
          review.refresh();
        }
        job.waiting.shift();
        saveJob();
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    }
    return summary();
  });
  reading = null;
  showState();
  // The worst may have come last. Someone who has begun to type is left where they are.
  if (checking.pages.length && !$("review").contains(document.activeElement)) {
    review.show(checking.doubts.find((item) => !checking.isChecked(item)));
  }
}

// The server gives them with the first page that it reads.
function takeRegions(regions) {
  job.regions = regions;
  checking.regions = new Map(regions.map((region) => [region.name, region]));
}

function useTemplate(template, name) {
  lacksForm = null;
  Object.assign(job, { template, templateName: name });
  $("reference").hidden = true;
  showTemplate();
  saveJob();
}

function showTemplate() {
  const [choices, isOwn] = [$("template"), job.template?.startsWith("{")];
  choices.querySelector(`option[value="${OWN}"]`)?.remove();
  const isListed = [...choices.options].some(({ value }) => value === job.template);
  if (job.template && !isListed) choices.add(new Option(job.templateName, OWN), 1);
  choices.value = job.template && (isOwn || !isListed) ? OWN : (job.template ?? NONE);
}

async function openTemplate([file]) {
  const template = await readTemplate(file);
  useTemplate(JSON.stringify(template), file.name);
  if (!template.reference || template.reference.startsWith("data:")) return `Pages will be read with ${file.name}.`;
  lacksForm = template;
  $("reference").hidden = false;
  return `${file.name} names its blank form, ${template.reference}: choose that file too.`;
}

async function takeForm([form]) {
  useTemplate(JSON.stringify(await withForm(lacksForm, form)), job.templateName);
  setTimeout(readWaiting);
  return `Pages will be read with ${job.templateName}.`;
}

// A file that was not read to its end has a row too, so that the workbook says what it lacks.
async function download() {
  const unread = job.waiting.map(({ name, next }) => unreadPage(name, next, "not_read", `it was not read from page ${next} on`));
  saveFile(await workbookOf(checking, unread), "numbers.xlsx");
  downloaded = true;
  const open = checking.doubts.length - checking.checkedDoubts;
  return `Saved numbers.xlsx.${open ? ` It marks ${counted(open, "answer")} that nobody has checked.` : ""}`;
}

async function clear() {
  if (!downloaded && !confirm("The workbook is not downloaded since the last change. Clear it all?")) return;
  job = { ...job, regions: null, waiting: [] };
  await store.clear();
  saveJob();
  startChecking();
  showState();
  $("status").textContent = "";
}

async function listTemplates() {
  const { templates } = await ask("v1/models");
  $("key-form").hidden = true;
  $("template").replaceChildren(new Option("None: find the tables", NONE), ...templates.map((name) => new Option(name)), new Option("Open a template…", FROM_FILE));
  showTemplate();
}

async function restore() {
  const [[stored], [accepted], pages] = await Promise.all(["job", "accepted", "page"].map((group) => store.all(group)));
  job = stored ?? job;
  startChecking(accepted);
  pages.forEach(add);
  downloaded = !pages.length;
  showState();
  review.refresh(true);
  await attempt("", async () => {
    await listTemplates();
    return pages.length || job.waiting.length ? summary() : "";
  });
}

const restored = restore();
const take = (files) => restored.then(() => enqueue(files));

for (const id of ["choose", "empty"]) $(id).addEventListener("click", () => $("files").click());
onChosen("files", take);
onChosen("template-file", (files) => restored.then(() => attempt("", () => openTemplate(files))));
onChosen("reference-file", (files) => attempt("Reading the form…", () => takeForm(files)));
$("reference").addEventListener("click", () => $("reference-file").click());
$("template").addEventListener("change", ({ target: { value } }) => {
  if (value === FROM_FILE) {
    showTemplate();
    $("template-file").click();
  } else if (value !== OWN) useTemplate(value || null, value);
});
$("cancel").addEventListener("click", () => reading?.abort());
$("resume").addEventListener("click", readWaiting);
$("clear").addEventListener("click", clear);
$("workbook").addEventListener("click", () => attempt("Writing the workbook…", download));
$("pages").addEventListener("change", () => showPage($("pages").selectedIndex));
$("previous").addEventListener("click", () => showPage($("pages").selectedIndex - 1));
$("next").addEventListener("click", () => showPage($("pages").selectedIndex + 1));
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt("", listTemplates).then(() => $("error").hidden && readWaiting());
});

document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dropping"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  take([...event.dataTransfer.files]);
});
addEventListener("beforeunload", (event) => store.isAtRisk && !downloaded && event.preventDefault());

"use strict";

const table = JSON.parse(document.getElementById("table").textContent);
const inputs = [...document.querySelectorAll("#review input")];
const saveButton = document.getElementById("save");
let unsaved = false;

function accept(input) {
  const { row, column } = input.dataset;
  table.rows[row].splice(column, 2, input.value.trim(), "yes");
  input.closest("li").classList.add("checked");
  document.getElementById("checked").textContent = document.querySelectorAll("#review .checked").length;
  unsaved = true;
}

// As in the table that `score` writes, an apostrophe keeps a spreadsheet from running a cell as a formula.
function cell(text) {
  const safe = /^['\s]*[=+\-@\t\r\n]/.test(text) ? `'${text}` : text;
  return /[,;\t"\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

// The browser chooses where the table is saved, so its paths must not depend on that.
function located(row) {
  const column = table.header.lastIndexOf("source_path");
  if (location.protocol !== "file:" || !row[column] || row[column].startsWith("s3://")) return row;
  const url = new URL(row[column].split("/").map(encodeURIComponent).join("/"), location.href);
  const path = decodeURIComponent(url.pathname).replace(/^\/(?=[a-z]:)/i, "");
  return row.with(column, url.host ? `//${url.host}${path}` : path);
}

function save() {
  const lines = [table.header, ...table.rows.map(located)].map((row) => `${row.map(cell).join(",")}\r\n`);
  const link = document.createElement("a");
  // Without a byte order mark, Excel does not take the file for UTF-8.
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = "corrected.csv";
  link.click();
  unsaved = false;
}

inputs.forEach((input, place) => {
  input.addEventListener("input", () => accept(input));
  input.addEventListener("focus", () => input.select());
  input.addEventListener("keydown", (event) => {
    const step = { Enter: 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    if (event.key === "Enter") accept(input);
    const next = inputs[Math.max(0, place + step)] ?? saveButton;
    next.focus();
    next.scrollIntoView({ block: "center" });
  });
});

saveButton.addEventListener("click", save);
document.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  save();
});
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

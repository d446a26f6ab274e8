// The CSV file that a review saves and opens. `score --corrections`, `train` and `evaluate` take it as it is.
"use strict";

const CorrectedTable = (() => {
  const FORMULA = /^['\s]*[=+\-@\t\r\n]/;
  const ELSEWHERE = "elsewhere"; // Marks a field that has its answer in another row.
  const fieldsOf = (checking) => (checking.regions ? [...checking.regions.keys()] : ["text"]);

  // An apostrophe keeps a spreadsheet from running a cell as a formula.
  function cell(text) {
    const safe = FORMULA.test(text) ? `'${text}` : text;
    return /[,;\t"\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  }

  // A row for each page, or for each of its cells and numbers. `locate` gives a page's file, if that is known.
  function write(checking, locate = () => "") {
    const fields = fieldsOf(checking);
    const mark = (item) => (checking.isChecked(item) ? "yes" : checking.isDoubtful(item) ? "no" : "");
    const row = (page, items, { place = "", box } = {}) => {
      const own = fields.map((field) => items.find((item) => item.field === field));
      return [
        ...[page.source, `${page.page ?? ""}`],
        ...own.flatMap((item) => (item ? [checking.text(item), mark(item)] : ["", page.error ? "" : ELSEWHERE])),
        ...[page.error?.code ?? "", locate(page)],
        ...own.map((item) => (item && mark(item) ? item.text : "")),
        ...[place, place ? box.join(" ") : ""],
      ];
    };
    const header = ["source", "page", ...fields.flatMap((field) => [field, `${field}_checked`]), "error", "source_path"];
    const rows = checking.pages.flatMap((page) => {
      const whole = page.items.filter((item) => !item.place);
      const parts = page.items.filter((item) => item.place && item.box && (item.text || mark(item)));
      return [...(whole.length || page.error ? [row(page, whole)] : []), ...parts.map((item) => row(page, [item], item))];
    });
    const lines = [[...header, ...fields.map((field) => `${field}_as_read`), "place", "box"], ...rows];
    // Without a byte order mark, Excel does not take the file for UTF-8.
    return new Blob(["\ufeff", ...lines.map((line) => `${line.map(cell).join(",")}\r\n`)], { type: "text/csv" });
  }

  function parsed(text) {
    const delimiter = /^"?source"?([,;\t])/.exec(text)?.[1];
    if (!delimiter) throw new Error("That is not a table that a review has saved: its first column is not source.");
    const rows = [[]];
    const cells = new RegExp(`(?:"((?:[^"]|"")*)"|([^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n?|\\n|$)`, "g");
    for (const [, quoted, bare, end] of text.matchAll(cells)) {
      rows.at(-1).push((quoted?.replaceAll('""', '"') ?? bare).trim().replace(/^'/, ""));
      if (end !== delimiter) rows.push([]);
    }
    const [header, ...rest] = rows.filter((row) => row.some(Boolean));
    return rest.map((row) => new Map(header.map((name, column) => [name, row[column] ?? ""])));
  }

  // The items that it has checked or changed, each with its text, and how many of its rows are of other pages.
  function read(checking, text) {
    const items = new Map();
    const name = (...parts) => JSON.stringify(parts);
    for (const page of checking.pages) {
      for (const item of page.items) items.set(name(page.source, `${page.page ?? ""}`, item.field, item.place), item);
    }
    const entries = [];
    let strangers = 0;
    for (const row of parsed(text).filter((each) => !each.get("error"))) {
      const own = fieldsOf(checking)
        .filter((field) => row.has(field) && row.get(`${field}_checked`) !== ELSEWHERE)
        .map((field) => items.get(name(row.get("source"), row.get("page"), field, row.get("place") ?? "")));
      strangers += own.some(Boolean) ? 0 : 1;
      for (const item of own.filter(Boolean)) {
        const typed = row.get(item.field);
        const isChecked = row.get(`${item.field}_checked`)?.toLowerCase() === "yes";
        // A spreadsheet drops the zeros of what nobody has touched.
        const isSame = typed === item.text || (typed && Number(typed) === Number(item.text) && typed.length < item.text.length);
        if (isChecked || !isSame) entries.push([item, isSame ? item.text : typed]);
      }
    }
    return { entries, strangers };
  }

  return { write, read };
})();

// Lays a review out as sheets of typed cells, which the server writes as a workbook.

import { ask } from "./common.js";
import { cropOf, showsWords } from "./page-view.js";

const PICTURE_BYTES = 12_000_000; // Of all cells of words together, so that the request stays within the server's limit.

const remarks = (page) => [page.error, ...page.warnings].filter(Boolean).map(({ code, message }) => `${code}: ${message}`);

export async function workbookOf(checking, unreadPages) {
  let room = PICTURE_BYTES;

  // A code keeps its zeros, and so does a field with no type.
  async function cell(item) {
    const [text, state] = [checking.text(item), checking.state(item)];
    const isCode = (item.column ?? [item]).some((each) => /^0\d/.test(checking.text(each)));
    const typed = item.column || checking.regions ? checking.value(item) : Values.inColumn(text, []).reduce((one, other, at) => (at ? null : other), null);
    const value = typed === null || (isCode && !checking.regionOf(item).type) ? text : typed;
    const extras = {};
    if (state === "doubtful" || state === "broken") extras.mark = state;
    if (typed !== null && checking.regionOf(item).type === "date") extras.is_date = true;
    const canvas = room > 0 && showsWords(checking, item) && (await cropOf(item, { height: 44 }));
    if (canvas) room -= (extras.picture = canvas.toDataURL("image/jpeg", 0.7).split(",")[1]).length;
    return Object.keys(extras).length ? { value, ...extras } : value;
  }

  const [forms, lines] = [[], []];
  const names = [...(checking.regions?.values() ?? [])].filter(({ type }) => type !== "table").map(({ name }) => name);
  for (const page of [...checking.pages, ...unreadPages]) {
    const start = [page.source, page.page ?? 1];
    const own = [];
    for (const [table, rows] of page.grids.entries()) {
      for (const [row, items] of rows.entries()) own.push({ place: [table + 1, row + 1], items });
    }
    const loose = page.items.filter((item) => !item.column && (item.place || !names.includes(item.field)));
    if (loose.length || (!own.length && !names.length)) own.push({ place: [null, null], items: loose });
    for (const [index, { place, items }] of own.entries()) {
      const cells = [];
      for (const item of items) cells.push(await cell(item));
      lines.push({ start: [...start, ...place], cells, end: index || names.length ? "" : remarks(page).join(" | ") });
    }
    if (!names.length) continue;
    const fields = new Map(page.items.filter((item) => !item.place).map((item) => [item.field, item]));
    const cells = await Promise.all(names.map((name) => (fields.has(name) ? cell(fields.get(name)) : null)));
    const open = [...fields.values()].filter((item) => !checking.isChecked(item));
    const notes = open.flatMap((item) => Object.entries(item.notes).map(([code, message]) => `${code}: ${item.field}: ${message}`));
    forms.push([...start, ...cells, [...remarks(page), ...notes].join(" | ")]);
  }

  const width = lines.reduce((most, { cells }) => Math.max(most, cells.length), 1);
  const columns = Array.from({ length: width }, (_, column) => `c${column + 1}`);
  const sheets = [
    { header: ["source", "page", ...names, "warnings"], rows: forms },
    {
      header: ["source", "page", "table", "row", ...columns, "warnings"],
      rows: lines.map(({ start, cells, end }) => [...start, ...columns.map((_, column) => cells[column] ?? null), end]),
    },
  ];
  const body = JSON.stringify({ sheets: sheets.filter(({ rows }) => rows.length) });
  return ask("v1/workbook", { method: "POST", body, size: body.length });
}

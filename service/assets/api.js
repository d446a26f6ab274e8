// Lays out the server's OpenAPI description, and shows its metrics. Both are fetched here, since a link sends no key.

import { $, ask, element } from "./common.js";

const CODES = {
  warnings: "Warnings: what an answer leaves out, or why it is doubtful",
  picture_errors: "Errors of one picture, which leave the others alone",
  request_errors: "Errors of the request, with their HTTP status",
};

let description = null;

async function load() {
  description = await ask("openapi.json");
  $("error").hidden = $("key-form").hidden = true;
  $("summary").textContent = `${description.info.description} Version ${description.info.version}.`;
  const key = description.security.length ? " -H 'Authorization: Bearer KEY'" : "";
  $("example").textContent = `curl${key} --data-binary @photo.jpg '${new URL("v1/predict", location)}'`;
  $("options").replaceChildren(table("", description.paths["/v1/predict"].post.parameters.map(option)));
  $("answers").replaceChildren(
    ...Object.entries(description["x-examples"]).map(([kind, { description: about, value }]) =>
      folded([element("code", {}, kind), ` ${about}`], element("pre", { tabIndex: 0 }, laidOut(value))),
    ),
  );
  $("codes").replaceChildren(
    ...Object.entries(description["x-codes"]).map(([group, codes]) => folded([CODES[group]], table("", Object.entries(codes)))),
  );
  $("routes").replaceChildren(...Object.entries(description.paths).flatMap(([path, item]) => operations(path, item)));
  $("objects").replaceChildren(
    ...Object.entries(description.components.schemas).map(([name, schema]) => folded([name], fieldsOf(schema))),
  );
  $("description").hidden = false;
  if (location.hash === "#metrics") {
    $("metrics").open = true;
    $("metrics").scrollIntoView();
  }
}

function option({ name, schema, description: about }) {
  return [name, typeOf(schema) + ((schema.default ?? null) === null ? "" : ` (default: ${schema.default})`), about];
}

// Lists of numbers stay on one line.
function laidOut(value) {
  return JSON.stringify(value, null, 2).replace(/\[[\d\s.,]+\]/g, (list) => list.replace(/\s+/g, "").replaceAll(",", ", "));
}

function operations(path, { parameters: shared = [], ...methods }) {
  return Object.entries(methods).map(([method, { summary, parameters = [], requestBody, responses }]) => {
    const options = [...shared, ...parameters].map(option);
    const bodies = Object.entries(requestBody?.content ?? {}).map(([kind, { schema }]) => [kind, typeOf(schema)]);
    const answers = Object.entries(responses).map(([status, { content, description }]) => [
      status,
      typeOf(Object.values(content)[0].schema),
      description,
    ]);
    const title = [element("code", {}, `${method.toUpperCase()} ${path}`), ` ${summary}`];
    return folded(title, table("Parameters", options), table("Body", bodies), table("Answers", answers));
  });
}

function fieldsOf({ properties = {} }) {
  const rows = Object.entries(properties).map(([name, schema]) => [name, typeOf(schema), schema.description]);
  return table("Fields", rows);
}

function typeOf(schema) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  if (schema.items) return `[${typeOf(schema.items)}]`;
  if (schema.properties) {
    const fields = Object.entries(schema.properties).map(([name, each]) => `${name}: ${typeOf(each)}`);
    return `{${fields.join(", ")}}`;
  }
  return schema.format === "binary" ? "file" : (schema.type ?? "any");
}

function folded(title, ...content) {
  return element("details", {}, element("summary", {}, ...title), ...content);
}

function table(caption, rows) {
  const row = ([name, ...cells]) =>
    element("tr", {}, element("th", { scope: "row" }, name), ...cells.map((cell) => element("td", {}, cell ?? "")));
  return rows.length ? element("table", {}, element("caption", {}, caption), ...rows.map(row)) : "";
}

function showError(error) {
  $("error").textContent = error.message;
  $("error").hidden = false;
}

$("metrics").addEventListener("toggle", () => {
  if ($("metrics").open) ask("metrics").then((text) => ($("exposition").textContent = text), showError);
});
$("save").addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([JSON.stringify(description, null, 2)], { type: "application/json" }));
  element("a", { href, download: "openapi.json" }).click();
  URL.revokeObjectURL(href);
});
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  load().catch(showError);
});

load().catch(showError);

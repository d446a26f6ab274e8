// Lays out the server's OpenAPI description, and shows its metrics. Both are fetched here, since a link sends no key.

import { $, ask, element } from "./common.js";

let description = null;

async function load() {
  description = await ask("openapi.json");
  $("error").hidden = $("key-form").hidden = true;
  $("summary").textContent = `${description.info.description} Version ${description.info.version}.`;
  const key = description.security.length ? " -H 'Authorization: Bearer KEY'" : "";
  $("example").textContent = `curl${key} --data-binary @photo.jpg '${new URL("v1/predict", location)}'`;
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

function operations(path, { parameters: shared = [], ...methods }) {
  return Object.entries(methods).map(([method, { summary, parameters = [], requestBody, responses }]) => {
    const options = [...shared, ...parameters].map((each) => [each.name, typeOf(each.schema), each.description]);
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
  const row = ([name, type, meaning = ""]) =>
    element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, type), element("td", {}, meaning));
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

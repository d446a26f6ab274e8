// What the pages use.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const PATIENCE_SECONDS = 30;
const SLOWEST_UPLOAD = 50_000; // Bytes a second. A large photo gets that much longer.

// The key goes along to our other pages in this tab. A browser may forbid storage, and then each page asks.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

// `mayPass` says that the same request may succeed later.
const failure = (message, details) => Object.assign(new Error(message), details);

// Answers with the JSON, or with the text or the file where that is what the route gives. `size` is that of an upload.
export async function ask(path, { size = 0, patience = PATIENCE_SECONDS, ...options } = {}) {
  const key = $("key").value.trim() || withStorage((storage) => storage.getItem("key")) || "";
  if (!/^[ -~]*$/.test(key)) throw new Error("An API key has only plain ASCII characters.");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const seconds = Math.round(patience + size / SLOWEST_UPLOAD);
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort("late"), 1000 * seconds);
  options.signal?.addEventListener("abort", () => stop.abort());
  let response, content;
  try {
    response = await fetch(path, { ...options, headers, signal: stop.signal });
    content = await response.blob();
  } catch {
    if (stop.signal.reason === "late") throw failure(`The server did not answer within ${seconds} seconds.`, { mayPass: true });
    throw failure("The server cannot be reached. Check that it is running, then try again.", { mayPass: true });
  } finally {
    clearTimeout(timer);
  }
  const isFile = response.ok && response.headers.has("content-disposition");
  const isText = response.ok && content.type.startsWith("text/plain");
  const answer = isFile ? content : await (isText ? content.text() : new Response(content).json().catch(() => null));
  const { status } = response;
  if (status === 401) {
    $("key-form").hidden = false;
    throw failure(key ? "That API key is wrong." : "This server needs an API key.", { status });
  }
  if (!response.ok || !answer) {
    const { code, message = `The server answered ${status}.` } = answer?.error ?? {};
    throw failure(message, { status, code, mayPass: [408, 429].includes(status) || status >= 500 });
  }
  withStorage((storage) => storage.setItem("key", key));
  return answer;
}

export function upload(path, parts, options = {}) {
  const body = new FormData();
  for (const [name, part] of Object.entries(parts)) if (part) body.append(name, part);
  const size = [...body.values()].reduce((sum, part) => sum + (part.size ?? part.length), 0);
  return ask(path, { method: "POST", body, size, ...options });
}

// Runs one of the user's actions, and shows how it went: it may answer with a status.
export async function attempt(doing, action) {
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

export function onChosen(id, take) {
  $(id).addEventListener("change", ({ target }) => {
    const files = [...target.files];
    target.value = ""; // So that choosing the same file again is a change too.
    if (files.length) take(files);
  });
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Rounded down, so that the page never claims more certainty than the model has.
export function percent(chance) {
  return `${(Math.floor(1000 * chance) / 10).toFixed(1)}%`;
}

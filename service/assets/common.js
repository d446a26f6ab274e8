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

// Answers with the JSON, or with the text where that is what the route gives. `size` is that of an upload.
export async function ask(path, { size = 0, ...options } = {}) {
  const key = $("key").value.trim() || withStorage((storage) => storage.getItem("key")) || "";
  if (!/^[ -~]*$/.test(key)) throw new Error("An API key has only plain ASCII characters.");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const seconds = Math.round(PATIENCE_SECONDS + size / SLOWEST_UPLOAD);
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort("late"), 1000 * seconds);
  options.signal?.addEventListener("abort", () => stop.abort());
  let response, text;
  try {
    response = await fetch(path, { ...options, headers, signal: stop.signal });
    text = await response.text();
  } catch {
    if (stop.signal.reason === "late") throw new Error(`The server did not answer within ${seconds} seconds.`);
    throw new Error("The server cannot be reached. Check that it is running, then try again.");
  } finally {
    clearTimeout(timer);
  }
  const isText = response.ok && response.headers.get("content-type")?.startsWith("text/plain");
  const answer = isText ? text : await new Response(text).json().catch(() => null);
  if (response.status === 401) {
    $("key-form").hidden = false;
    throw new Error(key ? "That API key is wrong." : "This server needs an API key.");
  }
  if (!response.ok || !answer) throw new Error(answer?.error?.message ?? `The server answered ${response.status}.`);
  withStorage((storage) => storage.setItem("key", key));
  return answer;
}

// Rounded down, so that the page never claims more certainty than the model has.
export function percent(chance) {
  return `${(Math.floor(1000 * chance) / 10).toFixed(1)}%`;
}

// What both pages use.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function ask(path, options = {}) {
  const key = $("key").value.trim();
  if (!/^[ -~]*$/.test(key)) throw new Error("An API key has only plain ASCII characters.");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached. Check that it is running, then try again.");
  });
  const answer = await response.json().catch(() => null);
  if (response.status === 401) {
    $("key-form").hidden = false;
    throw new Error(key ? "That API key is wrong." : "This server needs an API key.");
  }
  if (!response.ok || !answer) throw new Error(answer?.error?.message ?? `The server answered ${response.status}.`);
  return answer;
}

// Rounded down, so that the page never claims more certainty than the model has.
export function percent(chance) {
  return `${(Math.floor(1000 * chance) / 10).toFixed(1)}%`;
}

// Sends files to be read, a few pages to a request, and hands on each page as it comes.

import { upload } from "./common.js";

const SECONDS_A_PART = 1.5; // Pages come at least this often, unless sending the file again takes long itself.
const ATTEMPTS = 4;
const SECONDS_A_PAGE = 20; // After which the server is taken to be stuck.

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

export function unreadPage(source, page, code, message) {
  return { source, page, error: { code, message }, warnings: [], picture: null, items: [], grids: [], sums: [] };
}

async function part(file, template, start, count, signal) {
  for (let attempt = 1; ; attempt += 1) {
    try {
      const patience = SECONDS_A_PAGE * (count + 1);
      return await upload(`v1/review?start=${start}&count=${count}`, { image: file, template }, { signal, patience });
    } catch (error) {
      if (signal.aborted || !error.mayPass || attempt === ATTEMPTS) throw error;
      await pause(attempt);
    }
  }
}

// Yields `{ page, pageCount, regions }` from page `start` on. A file that is refused is one page, with its error.
// What would fail for every file is thrown: a wrong key or template, or a server that is gone.
export async function* pagesOf(file, template, start, signal) {
  let [pageCount, count, quickest] = [start, 1, Infinity];
  while (start <= pageCount) {
    const began = performance.now();
    let answer;
    try {
      answer = await part(file, template, start, count, signal);
    } catch (error) {
      if (signal.aborted || !error.code || error.mayPass || ["bad_request", "unauthenticated"].includes(error.code)) throw error;
      yield { page: unreadPage(file.name, null, error.code, error.message), pageCount: start };
      return;
    }
    const seconds = (performance.now() - began) / 1000;
    quickest = Math.min(quickest, seconds);
    pageCount = answer.page_count;
    count = Math.max(1, answer.pages.length); // The server's limits may have cut it short.
    start += count;
    count = Math.max(1, Math.min(2 * count, Math.round((count * Math.max(SECONDS_A_PART, 3 * quickest)) / seconds)));
    for (const page of answer.pages) yield { page, pageCount, regions: answer.regions };
  }
}

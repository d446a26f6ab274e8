// Keeps a page's work in this browser, so that a reload or a closed tab loses none.

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

export class Store {
  #database;
  #writing = 0;
  #failed = false; // A browser may forbid storage, or have none left.

  constructor(name) {
    this.#database = (async () => {
      const opening = indexedDB.open(`capsserve ${name} ${location.pathname}`);
      opening.onupgradeneeded = () => opening.result.createObjectStore("work");
      return settled(opening);
    })().catch(() => null);
  }

  // Whether leaving the page now would lose anything.
  get isAtRisk() {
    return this.#failed || this.#writing > 0;
  }

  // Keys are lists. Answers with the values whose keys start with `group`, in order.
  async all(group) {
    const work = (await this.#database)?.transaction("work").objectStore("work");
    return work ? settled(work.getAll(IDBKeyRange.bound([group], [group, []]))) : [];
  }

  put(key, value) {
    return this.#change((work) => work.put(value, key));
  }

  clear() {
    return this.#change((work) => work.clear());
  }

  async #change(make) {
    this.#writing += 1;
    try {
      const transaction = (await this.#database).transaction("work", "readwrite");
      make(transaction.objectStore("work"));
      transaction.commit();
      await settled(transaction);
    } catch {
      this.#failed = true;
    }
    this.#writing -= 1;
  }
}

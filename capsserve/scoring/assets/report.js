// Starts the review in a report. What is accepted stays in this browser until the table is saved, and after.

(() => {
  const { pages, regions, threshold } = JSON.parse(document.getElementById("answers").textContent);
  const key = `capsserve review of ${location.pathname}`;
  let atRisk = false; // A browser may forbid storage, or have none left.

  function stored() {
    try {
      return JSON.parse(localStorage.getItem(key));
    } catch {
      return null;
    }
  }

  function store() {
    try {
      localStorage.setItem(key, JSON.stringify(checking.stored));
    } catch {
      atRisk = true;
    }
  }

  // The browser chooses where the table is saved, so its paths must not depend on that.
  function locate({ path }) {
    if (location.protocol !== "file:" || !path || path.startsWith("s3://")) return path;
    const url = new URL(path.split("/").map(encodeURIComponent).join("/"), location.href);
    const local = decodeURIComponent(url.pathname).replace(/^\/(?=[a-z]:)/i, "");
    return url.host ? `//${url.host}${local}` : local;
  }

  const checking = new Checking({ regions, threshold, accepted: stored(), onChange: store });
  for (const page of pages) checking.add(page, (item) => "crop" in item);
  const review = new Review(document.getElementById("review"), checking, { cropOf: (item) => item.crop, locate });
  review.onSaved = () => (atRisk = false);
  review.refresh(true);
  addEventListener("beforeunload", (event) => atRisk && event.preventDefault());
})();

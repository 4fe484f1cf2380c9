// Keeps the page up to date. Only the nodes that have changed are touched, so selections, focus and scrolling stay.
const POLL = 3000;
const every = 1000 * Number(document.body.dataset.refresh);
const banner = document.getElementById("offline");
let refreshedAt = Date.now();

// A row that moved between the press and the release would lose the click.
let released = Promise.resolve();
addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => setTimeout(resolve, 200), { once: true });
    setTimeout(resolve, 10000);
  });
});

const identity = (node) => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.key ?? ""}`;
const isText = (node) => node.nodeType !== Node.ELEMENT_NODE;

function update(node, fresh) {
  if (node.isEqualNode(fresh) || node.nodeName === "FORM") return;
  if (isText(node)) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  updateChildren(node, fresh);
}

function updateChildren(parent, fresh) {
  const spare = new Map();
  for (const child of parent.childNodes) {
    if (!spare.has(identity(child))) spare.set(identity(child), []);
    spare.get(identity(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(identity(child))?.shift(), child]);
  for (const gone of [...spare.values()].flat()) gone.remove();
  let next = parent.firstChild;
  for (const [kept, child] of pairs) {
    // The blanks between elements are moved, so that the elements need not be.
    while (kept && !isText(kept) && next && isText(next)) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? child, next);
    if (kept) update(kept, child);
  }
}

async function load(address, timeout) {
  let response, text;
  try {
    const url = new URL(address, location.origin + location.pathname);
    response = await fetch(url, { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(timeout) });
    text = await response.text();
  } catch {
    throw { title: "no answer", why: "The daemon does not answer." };
  }
  if (response.status === 401) throw { title: "token refused", why: "The token is no longer accepted: reload the page, and give the new one." };
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) throw { title: "not refreshed", why: `The page was not refreshed: ${(page.querySelector("main p") ?? page.body).textContent.trim().slice(0, 200)}.` };
  return page;
}

function showStale({ title, why }) {
  document.title = `${title} · Driftline`;
  const message = `${why} What is shown is from ${new Date(refreshedAt).toISOString().slice(11, 19)} UTC.`;
  if (banner.textContent !== message) banner.textContent = message;
  banner.hidden = false;
  document.body.classList.add("stale");
  for (const badge of document.querySelectorAll(".badge.clean, h1 .badge.drift, h1 .badge.closed, h1 .badge.never")) {
    badge.className = "badge blind";
    badge.textContent = "unknown";
  }
}

// This also runs in a hidden tab, to keep its title current. A page that is slow to build is fetched less often.
async function refresh() {
  try {
    const coverage = (await load(document.body.dataset.coverage, 8000)).getElementById("coverage");
    const hasNews = !banner.hidden || !coverage.isEqualNode(document.getElementById("coverage"));
    if (hasNews || Date.now() - refreshedAt >= every - POLL / 2) {
      const page = await load(location.search, 60000);
      await released;
      for (const part of document.querySelectorAll("[data-live]")) update(part, page.getElementById(part.id));
      document.title = page.title;
      refreshedAt = Date.now();
      banner.hidden = true;
      document.body.classList.remove("stale");
    }
  } catch (failure) {
    showStale(failure.why ? failure : { title: "not refreshed", why: "The answer was not this page." });
  }
  setTimeout(refresh, POLL);
}

if (every) setTimeout(refresh, POLL);

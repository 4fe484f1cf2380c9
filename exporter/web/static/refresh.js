// Fetches the page again and swaps its live parts, keeping the keyboard's place and any selected text.
const seconds = Number(document.body.dataset.refresh);
const FOCUSABLE = "a, [tabindex]";

function swap(part, fresh) {
  const selection = getSelection();
  if (!fresh || fresh.isEqualNode(part) || (!selection.isCollapsed && part.contains(selection.anchorNode))) return;
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const index = [...part.querySelectorAll(FOCUSABLE)].indexOf(focused);
  part.replaceWith(fresh);
  if (!focused) return;
  const stops = [...fresh.querySelectorAll(FOCUSABLE)];
  const same = stops.find((stop) => stop.href && stop.href === focused.href);
  (same ?? stops[Math.min(index, stops.length - 1)])?.focus({ preventScroll: true });
}

async function refresh() {
  if (!document.hidden) {
    let answered = false;
    try {
      const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(15000) });
      if (response.ok) {
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        document.title = page.title;
        for (const part of document.querySelectorAll("[data-live]")) swap(part, page.getElementById(part.id));
        answered = true;
      }
    } catch {
      // The banner says so.
    }
    document.getElementById("offline").hidden = answered;
  }
  setTimeout(refresh, seconds * 1000);
}

if (seconds) setTimeout(refresh, seconds * 1000);

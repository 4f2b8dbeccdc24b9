// @ts-check
"use strict";

// Fetches the page again every few seconds, and swaps its content without moving the focus.

const PERIOD_MS = 3000;

const content = /** @type {HTMLElement} */ (document.getElementById("content"));
const pulse = /** @type {HTMLElement} */ (document.getElementById("pulse"));
const pause = /** @type {HTMLElement} */ (document.getElementById("pause"));
let isPaused = false;

/** @param {"Live" | "Paused" | "Offline"} state */
function show(state) {
  // The text is set only if it differs, since a screen reader announces every change.
  if (pulse.textContent !== state) {
    pulse.textContent = state;
    pulse.className = state.toLowerCase();
  }
}

/** @param {HTMLElement} fresh */
function swap(fresh) {
  const focused = content.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : null;
  const offsets = [...content.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  content.replaceChildren(...fresh.childNodes);
  content.querySelectorAll(".scroll").forEach((box, place) => (box.scrollLeft = offsets[place] ?? 0));
  if (focused) {
    const same = [...content.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused);
    (same ?? content).focus({ preventScroll: true });
  }
}

/** @returns {boolean} Whether a swap would lose text that is being selected. */
function isSelecting() {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && content.contains(selection.anchorNode);
}

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("content");
  if (isPaused) return;
  // A restarted dashboard has a new token, and rejects this page's requests.
  if (!fresh) return show("Offline");
  if (fresh.innerHTML !== content.innerHTML && !isSelecting()) swap(fresh);
  show("Live");
}

/** @returns {Promise<void>} */
async function follow() {
  if (!isPaused && !document.hidden) await refresh().catch(() => show("Offline"));
  setTimeout(follow, PERIOD_MS);
}

pause.addEventListener("click", () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? "Resume" : "Pause";
  show(isPaused ? "Paused" : "Live");
});
show("Live");
setTimeout(follow, PERIOD_MS);

// @ts-check
"use strict";

// Fetches the page again every few seconds, swaps its content without moving the focus, and says when that fails.

/** After this long without an answer, the data counts as stale. */
const TIMEOUT_MS = 15000;

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [content, pulse, pause, stale] = ["content", "pulse", "pause", "stale"].map(element);
const periodMs = 1000 * Number(document.body.dataset.refreshSeconds);
let isPaused = false;
/** When the content was last fetched. Null if the page was loaded during an outage. */
let fetchedAt = content.querySelector(".outage") ? null : new Date();

/**
 * @param {"Live" | "Paused" | "Stale" | "No data"} state
 * @param {(Node | string)[]} cause
 */
function show(state, cause = []) {
  const since = fetchedAt?.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  const time = fetchedAt?.toLocaleTimeString(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  const words = state === "Stale" || (state === "Paused" && time) ? `${state} since ${time}` : state;
  // Text is set only if it differs, since a screen reader announces every change.
  if (pulse.textContent !== words) pulse.textContent = words;
  pulse.className = { Live: "running", Paused: "starting", Stale: "blocked", "No data": "blocked" }[state];
  const banner = document.createElement("p");
  banner.append(`This page shows the cluster as it was on ${since}. `, ...cause);
  if (banner.textContent !== stale.textContent) stale.replaceChildren(...banner.childNodes);
  stale.hidden = state !== "Stale";
  content.classList.toggle("stale", state === "Stale");
}

/** @param {(Node | string)[]} cause */
function fail(cause) {
  if (!isPaused) show(fetchedAt ? "Stale" : "No data", cause);
}

/** @param {HTMLElement} fresh */
function swap(fresh) {
  const focused = content.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : null;
  const offsets = [...content.querySelectorAll(".table")].map((box) => box.scrollLeft);
  content.replaceChildren(...fresh.childNodes);
  content.querySelectorAll(".table").forEach((box, index) => (box.scrollLeft = offsets[index] ?? 0));
  if (focused) {
    const same = [...content.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused);
    (same ?? element("main")).focus({ preventScroll: true });
  }
}

/** @returns {boolean} Whether a swap would lose text that is being selected. */
function isSelecting() {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && content.contains(selection.anchorNode);
}

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("content");
  if (isPaused) return;
  if (!fresh) {
    // The answer is from a login proxy, or from a dashboard that was started again with a new token.
    if (response.status >= 500) return fail(["The dashboard does not answer."]);
    const hasToken = new URLSearchParams(location.search).has("token");
    return fail([hasToken ? "Open the address that berth dashboard printed last." : "Reload the page to log in again."]);
  }
  const outage = fresh.querySelector(".outage");
  if (outage) return fail([...outage.childNodes]);
  // An error page has another heading and no filters, so more than the content must change.
  if (page.title !== document.title) return location.reload();
  if (fresh.innerHTML !== content.innerHTML) {
    if (isSelecting()) return show("Paused");
    swap(fresh);
  }
  fetchedAt = new Date();
  show("Live");
}

/** @returns {Promise<void>} */
async function refreshIfShown() {
  if (!isPaused && !document.hidden) await refresh().catch(() => fail(["The dashboard does not answer."]));
}

/** @returns {Promise<void>} */
async function follow() {
  const started = performance.now();
  await refreshIfShown();
  // A cluster that is slow to answer is asked less often.
  setTimeout(follow, Math.max(periodMs, Math.min(4 * (performance.now() - started), TIMEOUT_MS)));
}

/** Asks for the page again in the browser's time zone, if it was made in another. */
function useOwnTimeZone() {
  const [shown, own] = [document.body.dataset.zone, Intl.DateTimeFormat().resolvedOptions().timeZone];
  const cookie = `berth-time-zone=${own}`;
  if (!shown || shown.replace("Etc/", "") === own || document.cookie.split("; ").includes(cookie)) return;
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
  if (document.cookie.includes(cookie)) location.reload();
}

pause.addEventListener("click", () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? "Resume updates" : "Pause updates";
  if (isPaused) show("Paused");
  refreshIfShown();
});
document.addEventListener("visibilitychange", refreshIfShown);
for (const menu of document.querySelectorAll("select")) menu.addEventListener("change", () => menu.form?.requestSubmit());
useOwnTimeZone();
show(fetchedAt ? "Live" : "No data");
setTimeout(follow, periodMs);

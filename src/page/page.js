// Keeps the page current, and says so when it cannot.
"use strict";

const PERIOD_MS = 2000;
const PATIENCE_MS = 30000;

/** @type {Date} */
let heard = new Date();

/** @returns {Promise<void>} */
async function refresh() {
  const address = location.origin + location.pathname + location.search;
  const patience = new AbortController();
  setTimeout(() => patience.abort(), PATIENCE_MS);
  const response = await fetch(address, { signal: patience.signal });
  const next = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  const shown = document.querySelector("main");
  if (!response.ok || !next || !shown) {
    throw new Error(response.statusText);
  }
  // Replacing it would drop the text that someone is selecting.
  if (next.innerHTML !== shown.innerHTML && getSelection()?.type !== "Range") {
    shown.replaceWith(next);
  }
  heard = new Date();
}

/** @returns {Promise<void>} */
async function follow() {
  const live = document.hidden || (await refresh().then(() => true, () => false));
  const link = document.getElementById("link");
  const text = live ? "Live" : `No answer since ${heard.toLocaleTimeString()}`;
  if (link && link.textContent !== text) {
    link.textContent = text;
    link.className = live ? "badge good" : "badge bad";
  }
  setTimeout(follow, PERIOD_MS);
}

follow();

// Keeping fresh each element that has `data-refresh`: the address of a page that holds it, or
// nothing for this page.

import { request } from "./api.js";
import { parse, update } from "./morph.js";
import { setTrouble } from "./notices.js";

const EVERY = 2000;
const WHEN_LIMITED = 15000; // so that the key's requests are left for its buttons

const versions = new Map();
let latest = 0;
let pause = EVERY;

export async function keepRefreshing() {
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    pause = EVERY;
    await refresh();
  }
}

export async function refresh() {
  if (document.hidden) return;
  const mine = ++latest;
  const elements = document.querySelectorAll("[data-refresh]");
  for (const [url, alike] of Map.groupBy(elements, (each) => each.dataset.refresh)) {
    try {
      const headers = versions.get(url) ? { "if-none-match": versions.get(url) } : {};
      const response = await request(url || location.href, { headers });
      const page = parse(await response.text());
      if (mine !== latest) return; // A newer refresh must not be undone by this one.
      setTrouble(url, null);
      if (!response.ok) continue;
      versions.set(url, response.headers.get("etag"));
      update(alike.map(({ id }) => page.getElementById(id)));
    } catch (error) {
      explain(url, error);
    }
  }
}

/** Says why the page is not up to date. If what it shows is gone, its own address says so. */
export function explain(source, { cause: status, message }) {
  if (status === 404 && !document.querySelector("[aria-busy]")) return location.reload();
  if (status === 429) pause = WHEN_LIMITED;
  const reason = status ? message : "The server is not answering.";
  setTrouble(source, `${reason} This page is out of date, and catches up when it can.`);
}

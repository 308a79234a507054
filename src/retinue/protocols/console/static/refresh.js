// Keeping fresh each element that has `data-refresh`: the address of a page that holds it, or
// nothing for this page.

import { askToSignIn } from "./api.js";
import { morph, parse } from "./morph.js";

const EVERY = 2000;

const versions = new Map();
let latest = 0;

export async function keepRefreshing() {
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, EVERY));
    await refresh();
  }
}

export async function refresh() {
  if (document.hidden) return;
  const mine = ++latest;
  const elements = document.querySelectorAll("[data-refresh]");
  for (const [url, alike] of Map.groupBy(elements, (each) => each.dataset.refresh)) {
    const loaded = await load(url || location.href, versions.get(url));
    if (mine !== latest) return; // A newer refresh must not be undone by this one.
    if (!loaded) continue;
    versions.set(url, loaded.version);
    for (const element of alike) morph(element, loaded.page.getElementById(element.id));
  }
}

/** The page at an address, unless it still has that version or the server does not give it. */
export async function load(url, version) {
  try {
    const response = await fetch(url, { headers: version ? { "if-none-match": version } : {} });
    const html = await response.text();
    showOffline(response.status >= 500);
    if (response.redirected) askToSignIn();
    else if (response.ok) return { page: parse(html), version: response.headers.get("etag") };
  } catch {
    showOffline(true);
  }
  return null;
}

export function showOffline(isOffline) {
  document.getElementById("offline").hidden = !isOffline;
}

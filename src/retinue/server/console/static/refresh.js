// Keeping fresh each element that has `data-refresh`: the address of a page that holds it, or
// nothing for this page.

import { askToSignIn } from "./api.js";
import { morph, parse } from "./morph.js";

const EVERY = 2000;

let latest = 0;

export async function keepRefreshing() {
  document.addEventListener("visibilitychange", () => refresh());
  await refresh(document.querySelectorAll("[data-refresh]:not([data-refresh=''])"));
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, EVERY));
    if (!document.hidden) await refresh();
  }
}

export async function refresh(elements = document.querySelectorAll("[data-refresh]")) {
  const mine = ++latest;
  for (const [url, alike] of Map.groupBy(elements, (each) => each.dataset.refresh)) {
    const page = await load(url || location.href);
    if (mine !== latest) return; // A newer refresh must not be undone by this one.
    for (const element of alike) {
      const fresh = page?.getElementById(element.id);
      if (fresh) morph(element, fresh);
    }
  }
}

/** The page at an address, or null if the server does not give it. */
export async function load(url) {
  try {
    const response = await fetch(url);
    const html = await response.text();
    showOffline(response.status >= 500);
    if (response.redirected) askToSignIn();
    return response.ok && !response.redirected ? parse(html) : null;
  } catch {
    showOffline(true);
    return null;
  }
}

export function showOffline(isOffline) {
  document.getElementById("offline").hidden = !isOffline;
}

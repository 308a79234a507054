// Making part of the page match newer HTML. Idiomorph does it, and leaves the reader's own alone.

import { Idiomorph } from "./idiomorph-0.8.0.js";

// The one way from text to elements that the content security policy allows. Only the server's
// own templates go through it.
const policy = globalThis.trustedTypes?.createPolicy("console", { createHTML: (html) => html });

const READERS_OWN = ["open", "aria-busy"];

const callbacks = {
  beforeAttributeUpdated: (name) => !READERS_OWN.includes(name),

  beforeNodeMorphed(old, fresh) {
    if (fresh.hasAttribute?.("data-grows")) grow(old, fresh);
    else if (fresh.hasAttribute?.("data-keeps")) keep(old, fresh);
    else return !old.isEqualNode(fresh);
    return false;
  },
};

export function parse(html) {
  return new DOMParser().parseFromString(policy?.createHTML(html) ?? html, "text/html");
}

/** Each of these updates the element that has its id. */
export function update(elements) {
  const focused = document.activeElement;
  const refuge = focused?.form?.elements.text ?? focused?.parentElement?.closest("[tabindex]");
  document.dispatchEvent(new Event("updating"));
  for (const fresh of elements) {
    const old = document.getElementById(fresh?.id);
    if (old) Idiomorph.morph(old, fresh, { callbacks });
  }
  document.dispatchEvent(new Event("updated"));
  if (!focused?.isConnected) refuge?.focus({ preventScroll: true });
}

/** An update holds only the children that have changed. */
function grow(old, fresh) {
  for (const child of [...fresh.children]) {
    const twin = document.getElementById(child.id);
    if (twin) Idiomorph.morph(twin, child, { callbacks });
    else old.append(child);
  }
}

/** A child never changes. One that an update leaves out is only marked as gone. */
function keep(old, fresh) {
  const ids = new Set([...fresh.children].map(({ id }) => id));
  for (const child of old.children) child.toggleAttribute("data-gone", !ids.has(child.id));
  old.append(...[...fresh.children].filter(({ id }) => !document.getElementById(id)));
}

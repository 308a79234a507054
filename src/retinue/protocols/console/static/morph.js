// Making part of the page match newer HTML, and touching only what differs, so that focus,
// selection, half-written text and opened folds all stay.

// The one way from text to elements that the content security policy allows. Only the server's
// own templates go through it.
const policy = globalThis.trustedTypes?.createPolicy("console", { createHTML: (html) => html });

const READERS_OWN = ["open", "aria-busy"];

export function parse(html) {
  return new DOMParser().parseFromString(policy?.createHTML(html) ?? html, "text/html");
}

export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  matchAttributes(old, fresh);
  if (fresh.hasAttribute("data-grows")) addChildren(old, fresh);
  else matchChildren(old, fresh);
}

function matchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !READERS_OWN.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

/** A child that is there already is updated, so none ever shows twice. */
function addChildren(old, fresh) {
  for (const child of [...fresh.children]) {
    const twin = document.getElementById(child.id);
    if (twin) morph(twin, child);
    else old.append(child);
  }
}

/** Children are paired by id, and those that have none by their order and tag. */
function matchChildren(old, fresh) {
  const unpaired = Map.groupBy([...old.childNodes].filter(isServers).reverse(), identity);
  const pairs = [...fresh.childNodes].map((child) => [unpaired.get(identity(child))?.pop(), child]);
  for (const leftOver of [...unpaired.values()].flat()) leftOver.remove();

  let next = old.firstChild;
  for (const [twin, child] of pairs) {
    if (twin) morph(twin, child);
    if (twin && twin === next) next = next.nextSibling;
    else old.insertBefore(twin ?? child, next);
  }
}

function identity(node) {
  return node.id ? `#${node.id}` : node.nodeName;
}

function isServers(node) {
  return node.role !== "alert";
}

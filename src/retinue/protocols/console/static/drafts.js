// What is written in a form with `data-draft` outlasts a look at another page, and a reload.
// A draft is `{ fields, files, pending }`, and stays in the browser's tab.

const drafts = new Map();
const restored = new WeakSet();

export function keepDrafts() {
  restore();
  document.addEventListener("updated", restore);
  document.addEventListener("input", ({ target: { form } }) => {
    if (form?.dataset.draft) saveFields(form);
  });
}

export function draftOf(form) {
  const name = nameOf(form);
  if (!drafts.has(name)) drafts.set(name, JSON.parse(sessionStorage.getItem(name)) ?? {});
  return drafts.get(name);
}

export function save(form, changes) {
  const draft = Object.assign(draftOf(form), changes);
  try {
    sessionStorage.setItem(nameOf(form), JSON.stringify(draft));
  } catch {
    sessionStorage.removeItem(nameOf(form)); // It is too large, and lasts as long as the page.
  }
}

/** To empty the box is to give a message up, so the same words after that are a new one. */
export function saveFields(form) {
  const fields = fieldsOf(form);
  save(form, fields.text === "" ? { fields, pending: null } : { fields });
}

export function forget(form) {
  drafts.delete(nameOf(form));
  sessionStorage.removeItem(nameOf(form));
}

export function fieldsOf(form) {
  const fields = Object.fromEntries(new FormData(form));
  for (const box of form.querySelectorAll("[type=checkbox]")) fields[box.name] = box.checked;
  return fields;
}

function restore() {
  for (const form of document.querySelectorAll("form[data-draft]")) {
    if (restored.has(form)) continue;
    restored.add(form);
    for (const [name, value] of Object.entries(draftOf(form).fields ?? {})) {
      const field = form.elements[name];
      if (!field || field.type === "radio") continue; // A lone choice is made already.
      field[field.type === "checkbox" ? "checked" : "value"] = value;
      form.closest("details")?.toggleAttribute("open", true);
    }
  }
}

function nameOf(form) {
  return `retinue.draft:${document.getElementById("tenant")?.dataset.reach}:${form.dataset.draft}`;
}

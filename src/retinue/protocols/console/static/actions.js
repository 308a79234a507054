// What forms do. `data-act`, on the form or on the button that was pressed, names the action.
// An action gives the address to go to next, if there is one.

import { erase, isRefusal, post, postOnce, randomKey, ROOT, signOut } from "./api.js";
import { draftOf, fieldsOf, forget, save, saveFields } from "./drafts.js";
import { attempt } from "./notices.js";
import { refresh } from "./refresh.js";
import { answer } from "./tickets.js";

const ACTIONS = {
  signOut,

  async post(url, form) {
    await postFields(url, form);
    form.closest("[popover]")?.hidePopover();
  },

  answer: (url, form) => answer(form, () => postFields(url, form)),

  approve(url, form) {
    const box = form.closest(".ticket").querySelector("[name=arguments]");
    const question = "Approve the call as it was made, without your changes to its arguments?";
    if (box?.value === box?.defaultValue || confirm(question)) return ACTIONS.answer(url, form);
  },

  result(url, form) {
    const question = "The result is empty. Send it all the same?";
    if (form.elements.content.value.trim() || confirm(question)) return ACTIONS.answer(url, form);
  },

  // The text goes as it was typed: a number that has been through JavaScript may be another.
  change(url, form) {
    const text = form.elements.arguments.value;
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`The arguments are not JSON. ${error.message}`);
    }
    return answer(form, () => post(url, `{"arguments": ${text}}`));
  },

  branch: async (url, form) => pageOf(await postFields(url, form)),

  async delete(url) {
    const title = document.querySelector("h1").textContent;
    if (!confirm(`Delete “${title}”, with its messages and files? This cannot be undone.`)) return;
    await erase(url);
    return `${ROOT}/console`;
  },

  async start(url, form) {
    const { agent, title } = fieldsOf(form);
    const session = await deliver(form, (initial_events) => [
      url,
      { agent, title: title || null, initial_events },
    ]);
    forget(form);
    return pageOf(session);
  },

  async send(url, form) {
    if (!isBlank(form)) await deliver(form, (events) => [url, { events }]);
  },

  async steer(url, form, button) {
    if (isBlank(form)) return;
    const instruction = form.elements.text.value;
    await deliver(form, () => {
      if (!attachmentsOf(form).files.length) return [url, { instruction, delivery: button.value }];
      throw new Error("Steering is text alone. Queue the message to send its attachments.");
    });
  },

  async edit(url, form) {
    if (isBlank(form)) throw new Error("Write a message first.");
    await deliver(form, (events) => [url, { events }]);
    forget(form);
    return form.dataset.next;
  },
};

export function handleForms() {
  document.addEventListener("submit", (event) => {
    const { target: form, submitter: button } = event;
    const act = ACTIONS[button?.dataset.act ?? form.dataset.act];
    if (!act) return;
    event.preventDefault();
    const url = button?.getAttribute("formaction") ?? form.getAttribute("action");
    attempt(form, async () => {
      const address = await act(url, form, button);
      if (!address) refresh();
      return address;
    });
  });
}

/**
 * Sends a form's message, as the address and the fields that `requestFor` gives for its events.
 *
 * If the answer is lost, the draft keeps that request. While the message stays the same, any
 * button sends that one again, even after a reload: by then Send may have become Steer.
 */
async function deliver(form, requestFor) {
  const [list, fields] = [attachmentsOf(form), fieldsOf(form)];
  const [files, text] = [list.files, form.elements.text.value];
  const content = [...(await list.blocks()), ...(text.trim() ? [{ type: "text", text }] : [])];
  const message = JSON.stringify([fields, content]);
  if (draftOf(form).pending?.message !== message) {
    const [url, body] = requestFor(content.length ? [{ type: "user.message", content }] : []);
    save(form, { pending: { message, url, body: JSON.stringify(body), key: randomKey() } });
  }
  try {
    const response = await postOnce(draftOf(form).pending);
    clear(form, text, files);
    return response;
  } catch (error) {
    if (isRefusal(error)) save(form, { pending: null });
    throw error;
  }
}

/** Keeps whatever was typed or attached while the request was under way. */
function clear(form, text, files) {
  const box = form.elements.text;
  if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
  attachmentsOf(form).drop(files);
  saveFields(form);
  save(form, { pending: null });
  if (form.contains(document.activeElement)) box.focus();
  form.dispatchEvent(new Event("sent", { bubbles: true }));
}

function postFields(url, form) {
  return post(url, JSON.stringify(fieldsOf(form)));
}

function attachmentsOf(form) {
  return form.querySelector("attachment-list");
}

function isBlank(form) {
  return !form.elements.text.value.trim() && !attachmentsOf(form).files.length;
}

function pageOf({ id }) {
  return `${ROOT}/console/sessions/${encodeURIComponent(id)}`;
}

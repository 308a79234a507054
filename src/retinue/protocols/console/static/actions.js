// What forms do. `data-act`, on the form or on the button that was pressed, names the action.

import { post, postJson, ROOT } from "./api.js";
import { attempt } from "./attempts.js";
import { refresh } from "./refresh.js";

const ACTIONS = {
  post: (url, form) => post(url, fieldsOf(form)),

  interrupt: (url) => post(url),

  // The text goes as it was typed: a number that has been through JavaScript may be another.
  change(url, form) {
    const text = form.elements.arguments.value;
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`The arguments are not JSON. ${error.message}`);
    }
    return postJson(url, `{"arguments": ${text}}`);
  },

  async branch(url, form) {
    openSession(await post(url, fieldsOf(form)));
  },

  async start(_, form) {
    const { agent, title } = fieldsOf(form);
    const initial_events = await messagesOf(form);
    openSession(await post(`${ROOT}/v1/sessions`, { agent, title: title || null, initial_events }));
  },

  async send(url, form) {
    const text = form.elements.text.value;
    const events = await messagesOf(form);
    if (!events.length) return;
    await post(url, { events });
    clear(form, text);
  },

  async steer(url, form, button) {
    const instruction = form.elements.text.value;
    if (attachmentsOf(form).files.length) {
      throw new Error("Steering is text alone. Queue the message to send its attachments.");
    }
    if (!instruction.trim()) return;
    await post(url, { instruction, delivery: button.value });
    clear(form, instruction);
  },
};

export function handleForms() {
  // An answered ticket makes way for the next, which the second half of a double click would hit.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest(".ticket button")) event.preventDefault();
  });

  document.addEventListener("submit", (event) => {
    const { target: form, submitter: button } = event;
    const act = ACTIONS[button?.dataset.act ?? form.dataset.act];
    if (!act) return;
    event.preventDefault();
    const url = button?.getAttribute("formaction") ?? form.getAttribute("action");
    attempt(form, async () => {
      await act(url, form, button);
      refresh();
    });
  });
}

function fieldsOf(form) {
  const fields = Object.fromEntries(new FormData(form));
  for (const box of form.querySelectorAll("[type=checkbox]")) fields[box.name] = box.checked;
  return fields;
}

function attachmentsOf(form) {
  return form.querySelector("attachment-list");
}

/** The message that a form holds, or none if it is blank. */
async function messagesOf(form) {
  const text = form.elements.text.value;
  const content = await attachmentsOf(form).blocks();
  if (text.trim()) content.push({ type: "text", text });
  return content.length ? [{ type: "user.message", content }] : [];
}

/** Keeps whatever was typed while the request was under way. */
function clear(form, sent) {
  const box = form.elements.text;
  if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
  attachmentsOf(form).clear();
  form.dispatchEvent(new Event("sent", { bubbles: true }));
}

function openSession({ id }) {
  location.assign(`${ROOT}/console/sessions/${encodeURIComponent(id)}`);
}

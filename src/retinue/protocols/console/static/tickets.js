// Answering tickets. One that has closed keeps its place while it is pointed at or typed in.

import { closingOf, isRefusal } from "./api.js";
import { forget } from "./drafts.js";
import { update } from "./morph.js";

// After a tap, a touch screen goes on saying that it hovers.
const hasMouse = matchMedia("(hover: hover)");

const unanswered = new WeakSet();

export function tidyTickets(list) {
  let oldest;

  // A list that grows upwards would open on a long ticket's buttons, and hide what they approve.
  function showFromItsTop() {
    if (oldest === list.firstElementChild) return;
    oldest = list.firstElementChild;
    if (!oldest) return;
    list.scrollTop += oldest.getBoundingClientRect().top - list.getBoundingClientRect().top;
  }

  showFromItsTop();
  document.addEventListener("updated", () => {
    if (hasMouse.matches && list.matches(":hover")) return;
    for (const card of list.querySelectorAll("[data-gone]")) {
      if (card.matches(":focus-visible, :has(:focus-visible)")) continue;
      card.querySelectorAll("form").forEach(forget);
      card.remove();
    }
    showFromItsTop();
  });
  for (const type of ["pointerleave", "focusout"]) {
    list.addEventListener(type, () => setTimeout(update, 0, []));
  }
}

export async function answer(form, send) {
  const card = form.closest(".ticket");
  // The server takes a repeat of a verdict in silence, as it must when an answer was lost.
  const closing = unanswered.has(form) ? null : await closingOf(card.dataset.closing);
  if (closing) {
    const how = closing.by ? `${closing.outcome} by ${closing.by}` : closing.outcome;
    throw new Error(`${card.ariaLabel}: that was already ${how}. Your answer was not sent.`);
  }
  const { outcome } = await send().catch((error) => {
    if (!isRefusal(error)) unanswered.add(form);
    throw error;
  });
  if (card.contains(document.activeElement)) card.focus({ preventScroll: true });
  card.dataset.answered = card.querySelector(".outcome").textContent = outcome;
  forget(form);
}

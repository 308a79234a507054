// A click does what the reader saw under the pointer, or nothing. Each element with `data-aim`
// acts on one thing, such as a ticket or a turn.

import { tell } from "./notices.js";

const REACTION_TIME = 800;

let before = [];
let vacated = [];
let pointer, pointedAt, arrival;

export function guardAim() {
  document.addEventListener("pointermove", (event) => (pointer = event));

  document.addEventListener("updating", () => {
    pointedAt = buttonUnderThePointer();
    before = [...document.querySelectorAll("[data-aim]")].map((each) => [each, boxOf(each)]);
  });

  document.addEventListener("updated", () => {
    const at = performance.now();
    const moved = before.filter(([each, box]) => boxOf(each).top !== box.top);
    vacated = [...vacated.filter(isRecent), ...moved.map(([was, box]) => ({ was, box, at }))];
    const button = buttonUnderThePointer();
    if (button && button !== pointedAt) arrival = { button, at };
  });

  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button?.form || !event.detail) return; // A key presses what has the focus.
    if (event.detail > 1) return event.preventDefault();
    const aim = button.closest("[data-aim]");
    const another = ({ was, box }) => was !== aim && holds(box, event);
    const hasJustCome = arrival?.button === button && isRecent(arrival);
    if (aim && (hasJustCome || vacated.filter(isRecent).some(another))) {
      event.preventDefault();
      tell(button.form, "Something else had just moved under the pointer, so nothing was done.");
    }
  });
}

function buttonUnderThePointer() {
  return pointer && document.elementFromPoint(pointer.clientX, pointer.clientY)?.closest("button");
}

function boxOf(element) {
  return element.getBoundingClientRect();
}

function isRecent({ at }) {
  return performance.now() - at < REACTION_TIME;
}

function holds({ left, right, top, bottom }, { clientX: x, clientY: y }) {
  return left <= x && x <= right && top <= y && y <= bottom;
}

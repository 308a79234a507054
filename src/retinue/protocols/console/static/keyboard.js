// Shortcuts. An element's `data-key` presses or focuses it, and j and k walk those with `data-stop`.

// On a touch screen there is no Shift, so Enter must make a new line.
const isTouched = matchMedia("(pointer: coarse)");

export function handleKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.isComposing || event.altKey) return;
    // A key that is held down presses a button once.
    if (event.repeat && event.key === "Enter" && !event.shiftKey && event.target.matches("button"))
      return event.preventDefault();
    if (event.target.matches("textarea, input:not([type=radio], [type=checkbox])"))
      whileTyping(event);
    else if (!event.ctrlKey && !event.metaKey) shortcut(event);
  });
}

function whileTyping(event) {
  const { key, target } = event;
  if (key === "Escape") target.blur();
  const main = target.form?.querySelector("[data-default]");
  if (key === "Enter" && !event.shiftKey && main && !isTouched.matches) {
    event.preventDefault();
    if (!event.repeat) target.form.requestSubmit(main);
  }
}

function shortcut(event) {
  const step = { j: 1, k: -1 }[event.key];
  const element = step
    ? stop(step)
    : document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!element) return;
  event.preventDefault();
  if (step || element.matches("input, textarea")) element.focus();
  else element.click();
}

function stop(step) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  const current = stops.findIndex((each) => each.contains(document.activeElement));
  return current < 0 ? stops.at(step > 0 ? 0 : -1) : stops[current + step];
}

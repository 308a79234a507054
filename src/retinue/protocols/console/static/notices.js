// Telling the reader what went wrong. No update removes a notice, and none moves the page.

const notices = new WeakMap();
const troubles = new Map();

/** Does what a form asks, one attempt at a time. If that gives an address, it goes there. */
export async function attempt(form, act) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  notices.get(form)?.remove();
  let address;
  try {
    address = await act();
  } catch (error) {
    tell(form, error.message);
  }
  if (!address) form.ariaBusy = null;
  else {
    // It stays busy for as long as the next page takes to come.
    addEventListener("pagehide", () => (form.ariaBusy = null), { once: true });
    location.assign(address);
  }
}

/** In the form, if it has a place for that. Otherwise above the page, until it is dismissed. */
export function tell(form, message) {
  notices.get(form)?.remove();
  const text = element("p", { role: "alert" });
  text.append(
    ...message.split("`").map((each, n) => (n % 2 ? element("code", { textContent: each }) : each)),
  );
  const notice = element("div", { className: "problem" });
  notice.append(text);
  notices.set(form, notice);
  const place = form.querySelector(".problems");
  if (!place) {
    notice.append(element("button", { textContent: "Dismiss", onclick: () => notice.remove() }));
  }
  (place ?? document.getElementById("notices")).append(notice);
}

/** Why the page is not up to date, for as long as some source has a message. */
export function setTrouble(source, message) {
  troubles.set(source, message);
  const banner = document.getElementById("offline");
  const text = [...troubles.values()].find(Boolean) ?? "";
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// The sign-in page: with a key that is typed, or with the code in a link.

import { signIn } from "./api.js";
import { attempt } from "./notices.js";

const WANTED = "retinue.wanted";
const CODE = /^#[\w-]{32}$/; // Any other fragment came along from the page that was asked for.

const form = document.getElementById("sign-in");
const next = new URLSearchParams(location.search).get("next");
const code = CODE.test(location.hash) && location.hash.slice(1);

// It is remembered, since the reader may now paste the link that the server printed.
if (next?.startsWith("/console")) sessionStorage.setItem(WANTED, next + (code ? "" : location.hash));

async function enter(headers) {
  await signIn(headers);
  const wanted = sessionStorage.getItem(WANTED) ?? "/console";
  sessionStorage.removeItem(WANTED);
  location.replace(wanted);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form, () => {
    const key = document.getElementById("key").value.trim();
    if (!/^[ -~]+$/.test(key)) throw new Error("That is not a key. Check what was pasted.");
    return enter({ "x-api-key": key });
  });
});

// A link that differs only in its fragment loads nothing by itself.
addEventListener("hashchange", () => location.reload());

if (code) {
  history.replaceState(null, "", location.pathname + location.search);
  attempt(form, () => enter({ "x-link-code": code }));
}

// The sign-in page: with a key that is typed, or with the code in a link.

import { signIn } from "./api.js";
import { attempt } from "./attempts.js";

const form = document.getElementById("sign-in");

async function enter(headers) {
  await signIn(headers);
  const next = new URLSearchParams(location.search).get("next") ?? "";
  location.replace(next.startsWith("/console") ? next : "/console");
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form, () => {
    const key = document.getElementById("key").value.trim();
    if (!/^[ -~]+$/.test(key)) throw new Error("That is not a key. Check what was pasted.");
    return enter({ "x-api-key": key });
  });
});

if (location.hash) {
  const code = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  attempt(form, () => enter({ "x-link-code": code }));
}

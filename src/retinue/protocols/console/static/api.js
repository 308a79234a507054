// Requests to the server, and the token that signing in gave for them.

import { parse } from "./morph.js";

/** What comes before `/console` and `/v1`, where the console is mounted in an app. */
export const ROOT = new URL("../../..", import.meta.url).pathname.slice(0, -1);

const TOKEN = "retinue.token";
const SIGN_IN = `${ROOT}/console/sign-in`;
const UPLOADS_LAST = 86400;

// The idempotency key of each request that got no answer. Sending it again cannot act twice.
const unanswered = new Map();

export async function signIn(headers) {
  const { token } = await (await request(SIGN_IN, { method: "POST", headers })).json();
  localStorage.setItem(TOKEN, token);
}

/** Gives the address to go to. */
export async function signOut() {
  await request(SIGN_IN, { method: "DELETE" }).catch((error) => {
    throw new Error(`You are still signed in. ${error.message}`);
  });
  localStorage.removeItem(TOKEN);
  sessionStorage.clear();
  return SIGN_IN;
}

export function askToSignIn() {
  const next = location.pathname + location.search + location.hash;
  location.assign(`${SIGN_IN}?${new URLSearchParams({ next })}`);
}

export async function post(url, body = "{}") {
  const same = url + body;
  if (!unanswered.has(same)) unanswered.set(same, randomKey());
  const answer = await postOnce({ url, body, key: unanswered.get(same) });
  unanswered.delete(same);
  return answer;
}

export function postOnce({ url, body, key }) {
  const headers = { "content-type": "application/json", "idempotency-key": key };
  return signed(url, { method: "POST", body, headers });
}

/** Whether an error says that the request, however often it was sent, did nothing. */
export function isRefusal({ cause }) {
  return cause < 500 && ![401, 408, 429].includes(cause);
}

export function erase(url) {
  return signed(url, { method: "DELETE", keepalive: true });
}

export function upload(data, name) {
  const body = new FormData();
  body.set("expires_in_seconds", UPLOADS_LAST);
  body.set("file", data, name);
  return signed(`${ROOT}/v1/files`, { method: "POST", body });
}

export function remove(fileId) {
  return erase(`${ROOT}/v1/files/${fileId}`);
}

export async function download(url) {
  return (await request(url)).blob();
}

export async function closingOf(url) {
  return (await request(url)).json();
}

// `crypto.randomUUID` is missing from pages served over plain HTTP.
export function randomKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** The response, or else an error for a person to read, whose cause is the status. */
export async function request(url, options) {
  const response = await fetch(url, options).catch(noAnswer);
  if (response.redirected) {
    askToSignIn();
    throw new Error("You are signed out.", { cause: 401 });
  }
  if (response.ok || response.status === 304) return response;
  throw new Error(await reasonOf(response), { cause: response.status });
}

async function signed(url, { headers, ...options }) {
  const token = localStorage.getItem(TOKEN);
  const signature = token ? { authorization: `Bearer ${token}` } : {};
  try {
    const response = await request(url, { ...options, headers: { ...headers, ...signature } });
    return await response.json().catch(noAnswer);
  } catch (error) {
    if (error.cause === 401) askToSignIn();
    throw error;
  }
}

/** The API refuses in JSON, and a page with a page. */
async function reasonOf(response) {
  const text = await response.text().catch(noAnswer);
  const isJson = response.headers.get("content-type") === "application/json";
  const said = isJson
    ? JSON.parse(text).error?.message
    : parse(text).getElementById("reason")?.textContent;
  return said ?? `The server answered ${response.status}.`;
}

function noAnswer() {
  throw new Error("The server did not answer. It is safe to try again.");
}

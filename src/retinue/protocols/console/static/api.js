// Requests to the server, and the token that signing in gave for them.

/** What comes before `/console` and `/v1`, where the console is mounted in an app. */
export const ROOT = new URL("../../..", import.meta.url).pathname.slice(0, -1);

const TOKEN = "retinue.token";
const SIGN_IN = `${ROOT}/console/sign-in`;

// The idempotency key of each request that got no answer. Sending it again cannot act twice.
const unanswered = new Map();

export async function signIn(headers) {
  const { token } = await request(SIGN_IN, { method: "POST", headers });
  localStorage.setItem(TOKEN, token);
}

export async function signOut() {
  localStorage.removeItem(TOKEN);
  await request(SIGN_IN, { method: "DELETE" });
  location.assign(SIGN_IN);
}

export function askToSignIn() {
  location.assign(
    `${SIGN_IN}?${new URLSearchParams({ next: location.pathname + location.search })}`,
  );
}

export function post(url, fields = {}) {
  return postJson(url, JSON.stringify(fields));
}

export async function postJson(url, body) {
  const same = url + body;
  if (!unanswered.has(same)) unanswered.set(same, randomKey());
  const headers = { "content-type": "application/json", "idempotency-key": unanswered.get(same) };
  const answer = await signedPost(url, body, headers);
  unanswered.delete(same);
  return answer;
}

/** The prompt takes a copy, so the upload need not last. */
export function upload(file) {
  const body = new FormData();
  body.set("expires_in_seconds", 3600);
  body.set("file", file);
  return signedPost(`${ROOT}/v1/files`, body);
}

async function signedPost(url, body, headers = {}) {
  const token = localStorage.getItem(TOKEN);
  const signature = token ? { authorization: `Bearer ${token}` } : {};
  try {
    return await request(url, { method: "POST", body, headers: { ...headers, ...signature } });
  } catch (error) {
    if (error.cause === 401) askToSignIn();
    throw error;
  }
}

/** The answer's JSON, or else an error for a person to read, whose cause is the status. */
async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server did not answer. It is safe to try again.");
  });
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => null);
  const message = refusal?.error?.message ?? `The server answered ${response.status}.`;
  throw new Error(message, { cause: response.status });
}

// `crypto.randomUUID` is missing from pages served over plain HTTP.
function randomKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

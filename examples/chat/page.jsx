import { useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  generateId,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from "ai";
import { useState } from "react";
import { createRoot } from "react-dom/client";

const api = "/retinue/v1/retinue/agents/concierge/ai-sdk";

// Each user has their own chat ids, so the address is nothing to keep secret.
const id = new URLSearchParams(location.search).get("chat") || "first";
const chatUrl = `${api}/${encodeURIComponent(id)}`;

function Chat({ name, history }) {
  const chat = useChat({
    id,
    messages: history,
    resume: true,
    transport: new DefaultChatTransport({ api }),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const isBusy = chat.status === "submitted" || chat.status === "streaming";

  function send(event) {
    event.preventDefault();
    chat.sendMessage({ text: event.target.elements.text.value });
    event.target.reset();
  }

  // `chat.stop()` would only close the connection, and the turn would go on.
  const stop = () => fetch(`${chatUrl}/stop`, { method: "POST" });
  const signOut = () => fetch("/me", { method: "DELETE" }).then(start);

  return (
    <>
      <header>
        <h1>Concierge</h1>
        <a href={`?chat=${generateId()}`}>New chat</a>
        <a href="/retinue/console">Console</a>
        <button onClick={signOut}>Sign out {name}</button>
      </header>
      <main role="log">
        {chat.messages.map((message) => (
          <article key={message.id} className={message.role}>
            {message.parts.map((part, n) => (
              <Part key={n} part={part} answer={chat.addToolApprovalResponse} />
            ))}
            {message.metadata?.status === "interrupted" && <small>Stopped</small>}
          </article>
        ))}
        {chat.error && (
          <p role="alert">
            {chat.error.message} <button onClick={() => chat.resumeStream()}>Reconnect</button>
          </p>
        )}
      </main>
      <form onSubmit={send}>
        <input name="text" aria-label="Message" placeholder="Book a table for two" required />
        {isBusy && <button type="button" onClick={stop}>Stop</button>}
        <button disabled={isBusy}>Send</button>
      </form>
    </>
  );
}

function Part({ part, answer }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (!isToolUIPart(part)) return null;
  const decide = (approved) => () => answer({ id: part.approval.id, approved });
  return (
    <section>
      <code>{getToolName(part)} {JSON.stringify(part.input)}</code>
      {part.state === "approval-requested" ? (
        <p>
          <button onClick={decide(true)}>Approve</button> <button onClick={decide(false)}>Deny</button>
        </p>
      ) : (
        <p>{part.state === "output-denied" ? "Denied" : (part.errorText ?? part.output)}</p>
      )}
    </section>
  );
}

function SignIn() {
  const [refusal, setRefusal] = useState();

  async function signIn(event) {
    event.preventDefault();
    const body = JSON.stringify(Object.fromEntries(new FormData(event.target)));
    const headers = { "content-type": "application/json" };
    const response = await fetch("/me", { method: "POST", headers, body });
    if (response.ok) start();
    else setRefusal("That name and password do not work.");
  }

  return (
    <>
      <p role="status">{refusal ?? "Sign in. A new name gets an account."}</p>
      <form onSubmit={signIn}>
        <input name="name" aria-label="Name" placeholder="Name" required />
        <input name="password" aria-label="Password" placeholder="Password" type="password" minLength={8} required />
        <button>Sign in</button>
      </form>
    </>
  );
}

const root = createRoot(document.getElementById("root"));
const load = (url) => fetch(url).then((response) => response.json());

async function start() {
  const name = await load("/me");
  root.render(name ? <Chat name={name} history={await load(`${chatUrl}/messages`)} /> : <SignIn />);
}

start();

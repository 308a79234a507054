// The SDK's own chat, which `useChat` wraps. Each line in is an order, and each line out its outcome.
import { createInterface } from "node:readline";
import * as ai from "ai";

class Chat extends ai.AbstractChat {
  calls = [];
  data = [];
  sent = [];

  constructor({ id, api, headers, messages }) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
      snapshot: structuredClone,
    };
    const record = (url, options) => {
      if (options.body) this.sent.push(JSON.parse(options.body));
      return fetch(url, options);
    };
    super({
      id,
      state,
      transport: new ai.DefaultChatTransport({ api, headers, fetch: record }),
      onToolCall: ({ toolCall }) => void this.calls.push(toolCall.toolName),
      onData: (part) => this.data.push(structuredClone(part)),
      onFinish: ({ finishReason }) => (this.finishReason = finishReason),
      sendAutomaticallyWhen: (now) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(now) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(now),
    });
  }
}

const chats = new Map();
const tick = () => new Promise((resolve) => setTimeout(resolve, 5));

for await (const line of createInterface({ input: process.stdin })) {
  const { name, config, method, args, until } = JSON.parse(line);
  if (!chats.has(name)) chats.set(name, new Chat(config));
  const chat = chats.get(name);
  if (method) chat.busy = chat[method](...args);
  if (!until) await chat.busy;
  const deadline = Date.now() + 60_000;
  const isThere = () =>
    until
      ? JSON.stringify([chat.lastMessage, chat.data]).includes(until)
      : ["ready", "error"].includes(chat.status);
  do await tick();
  while (!isThere() && Date.now() < deadline);
  const { messages, status, calls, data, sent, finishReason } = chat;
  const check = messages.length ? await ai.safeValidateUIMessages({ messages }) : {};
  const fault = isThere() ? check.error?.message : "It timed out.";
  const error = chat.error?.message;
  const outcome = { messages, status, calls, data, sent, finishReason, error, fault };
  process.stdout.write(JSON.stringify(outcome) + "\n");
}

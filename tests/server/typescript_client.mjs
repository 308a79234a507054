// A session with a file, a custom tool and an approval. It prints what the agent says.
import Anthropic, { toFile } from "@anthropic-ai/sdk";

const { beta } = new Anthropic({ maxRetries: 0 });
const text = (words) => [{ type: "text", text: words }];
const file = await beta.files.upload({ file: await toFile(Buffer.from("Tea: 3"), "prices.txt") });
const agent = await beta.agents.create({
  name: "Clerk",
  model: "default",
  tools: [
    {
      type: "agent_toolset_20260401",
      default_config: { enabled: false },
      configs: [{ name: "read", enabled: true, permission_policy: { type: "always_ask" } }],
    },
    { type: "custom", name: "lookup", description: "Look up.", input_schema: { type: "object" } },
  ],
});
const session = await beta.sessions.create({
  agent: agent.id,
  environment_id: (await beta.environments.create({ name: "Plain" })).id,
  resources: [{ type: "file", file_id: file.id, mount_path: "/workspace/prices.txt" }],
});
const send = (event) => beta.sessions.events.send(session.id, { events: [event] });
const stream = await beta.sessions.events.stream(session.id);
await send({ type: "user.message", content: text("Go") });
for await (const event of stream) {
  if (event.type === "agent.tool_use" && event.evaluated_permission === "ask") {
    console.log(`Allowing ${event.name}`);
    await send({ type: "user.tool_confirmation", tool_use_id: event.id, result: "allow" });
  } else if (event.type === "agent.custom_tool_use") {
    const content = text(event.input.word.toUpperCase());
    await send({ type: "user.custom_tool_result", custom_tool_use_id: event.id, content });
  } else if (event.type === "agent.message") {
    console.log(event.content[0].text);
  } else if (event.type === "session.status_idle" && event.stop_reason.type === "end_turn") {
    break;
  }
}

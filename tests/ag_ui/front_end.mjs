// The official client. Each line in is one run; each line out is an event, or how the run ended.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agents = new Map();
const print = (value) => process.stdout.write(JSON.stringify(value) + "\n");
let warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

for await (const line of createInterface({ input: process.stdin })) {
  const { name, config, add, parameters, leaveAfter } = JSON.parse(line);
  if (!agents.has(name)) agents.set(name, new HttpAgent(config));
  const agent = agents.get(name);
  agent.addMessages(add);
  warnings = [];
  const onEvent = ({ event }) => {
    print({ event });
    if (leaveAfter && event.delta?.endsWith(leaveAfter)) agent.abortRun();
  };
  let error = null;
  await agent.runAgent(parameters, { onEvent }).catch((thrown) => (error = String(thrown)));
  print({ messages: agent.messages, warnings, error });
}

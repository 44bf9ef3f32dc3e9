// Takes a refund through its question with npm's A2A client, and prints what it saw.
import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";

function fetchImpl(url, options = {}) {
  const headers = new Headers(options.headers);
  headers.set("authorization", "Bearer kim");
  return fetch(url, { ...options, headers });
}

function saying(text, taskId) {
  const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", taskId, parts: [{ text }] };
  return SendMessageRequest.fromJSON({ message });
}

const client = await new ClientFactory({
  transports: [new JsonRpcTransportFactory({ fetchImpl })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
}).createFromUrl(process.argv[1]);

const task = await client.sendMessage(saying("Refund"));
let streamed = "";
for await (const { payload } of client.sendMessageStream(saying("45", task.id))) {
  if (payload.$case === "artifactUpdate") {
    const { append, artifact } = payload.value;
    streamed = (append ? streamed : "") + artifact.parts[0].content.value;
  }
}
const stored = (await client.getTask({ id: task.id })).artifacts[0].parts[0].content.value;
const stopped = await client.cancelTask({ id: (await client.sendMessage(saying("Refund"))).id });
const [asked, cancelled] = [task, stopped].map(({ status }) => TaskState[status.state]);
console.log(JSON.stringify({ asked, streamed, stored, cancelled }));

// Holds real clients for frontends.py. It reads a command on each line, and prints the client's state.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const require = createRequire(`${process.argv[2]}/`);
const load = (name) => import(pathToFileURL(require.resolve(name)));

// A `fetch` that can deliver its last request again, and break off a reply as a network would.
class Network {
  requests = 0;
  dropAfter = null;

  fetch = async (url, init) => {
    this.requests += 1;
    if (init.method === "POST") this.last = [url, { ...init, signal: undefined }];
    const response = await fetch(url, init);
    const marker = this.dropAfter;
    this.dropAfter = null;
    if (!marker) return response;
    const reader = response.body.getReader();
    let text = "";
    const pull = async (controller) => {
      if (text.includes(marker)) {
        await new Promise((resolve) => setTimeout(resolve, 30));
        await reader.cancel();
        return controller.error(new TypeError("network error"));
      }
      const { value, done } = await reader.read();
      if (done) return controller.close();
      text += new TextDecoder().decode(value);
      controller.enqueue(value);
    };
    return new Response(new ReadableStream({ pull }), response);
  };

  async repeat() {
    const response = await fetch(...this.last);
    return { status: response.status, body: await response.text() };
  }
}

// `useChat` is this class, with its state kept in React.
async function useChat({ url, headers, id, sdk, messages = [], closesCards = true }) {
  const ai = await load(`ai${sdk}`);
  const network = new Network();
  const state = {
    status: "ready",
    messages,
    pushMessage: (message) => (state.messages = [...state.messages, message]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index, message) =>
      (state.messages = state.messages.with(index, structuredClone(message))),
    snapshot: structuredClone,
  };
  const chat = new (class extends ai.AbstractChat {})({
    id,
    state,
    transport: new ai.DefaultChatTransport({ api: url, headers, fetch: network.fetch }),
    onData({ type, data }) {
      if (type !== "data-closed" || !closesCards) return;
      const closed = (part) => data[part.toolCallId]?.[part.state] ?? part;
      state.messages = state.messages.map((m) => ({ ...m, parts: m.parts.map(closed) }));
    },
    sendAutomaticallyWhen: (options) =>
      ai.lastAssistantMessageIsCompleteWithToolCalls(options) ||
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(options),
  });
  const last = (wanted) => chat.messages.flatMap((m) => m.parts).findLast((p) => p.state === wanted);
  const sentByItself = async () => {
    do await new Promise((resolve) => setTimeout(resolve, 10));
    while (["submitted", "streaming"].includes(chat.status));
  };
  return {
    network,
    send: (text, more) => chat.sendMessage({ text, ...more }),
    async answer(output) {
      await chat.addToolOutput({ tool: "ask", toolCallId: last("input-available").toolCallId, output });
      await sentByItself();
    },
    async approve(approved = true, reason) {
      await chat.addToolApprovalResponse({ id: last("approval-requested").approval.id, approved, reason });
      await sentByItself();
    },
    async click(id, approved) {
      await chat.addToolApprovalResponse({ id, approved });
      await sentByItself();
    },
    async refuseWhileSending(text, id) {
      const sending = chat.sendMessage({ text });
      while (chat.status !== "streaming") await new Promise((resolve) => setTimeout(resolve, 1));
      await chat.addToolApprovalResponse({ id, approved: false });
      await sending;
      await sentByItself();
    },
    resume: () => chat.resumeStream(),
    regenerate: () => chat.regenerate(),
    validate: () => ai.validateUIMessages({ messages: chat.messages }).then(() => true),
    state: () => ({ status: chat.status, error: chat.error?.message ?? null, messages: chat.messages }),
  };
}

async function agUi({ url, headers, id }) {
  const { HttpAgent } = await load("@ag-ui/client");
  const network = new Network();
  const agent = new HttpAgent({ url, headers, threadId: id, fetch: network.fetch });
  let events, error;
  const run = async (resume) => {
    [events, error] = [[], null];
    const onEvent = ({ event }) => void events.push(event);
    await agent.runAgent({ resume }, { onEvent }).catch((thrown) => (error = thrown.message));
  };
  const entries = (entry) => agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, ...entry }));
  return {
    network,
    send(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return run(entries({ status: "resolved" }));
    },
    answer: (payload) => run(entries({ status: "resolved", payload })),
    cancel: () => run(entries({ status: "cancelled" })),
    resume: () => run(entries({ status: "resolved" })),
    state: () => ({ error, events, messages: agent.messages, interrupts: agent.pendingInterrupts }),
  };
}

const clients = [];
let warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};
for await (const line of createInterface({ input: process.stdin })) {
  const { client: number, command, args } = JSON.parse(line);
  try {
    const open = { useChat, agUi }[command];
    const client = open ? await open(...args) : clients[number];
    const { network } = client;
    const own = { repeat: () => network.repeat(), drop: (marker) => (network.dropAfter = marker) };
    const result = open ? clients.push(client) - 1 : await (own[command] ?? client[command])(...args);
    console.log(JSON.stringify({ result, warnings, requests: network.requests, ...client.state() }));
  } catch (error) {
    console.log(JSON.stringify({ thrown: error.stack }));
  }
  warnings = [];
}
process.exit();

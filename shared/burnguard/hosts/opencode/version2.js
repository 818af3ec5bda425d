// OpenCode 2 calls `setup`, and has other hooks and events. This translates them for the plugin above.
// Its plugins run in a server, which has no way to show a notice.
const USAGE_WITHIN_MS = 5000;

async function setup(context) {
  const get = async ({ path }) => ({ data: await context.session.get({ sessionID: path.id }) });
  const hooks = await burn({ client: { session: { get } }, directory: context.location.directory });
  const publish = (type, properties, id) => hooks.event({ event: { type, properties, id } });
  // One server works in many folders, and each has a copy of the plugin. These are the sessions of this copy.
  const sessions = new Map();
  const scripts = new Map(); // The calls that each running `execute` has made. They all come with its id.

  async function start(id) {
    const info = await context.session.get({ sessionID: id }).catch(() => undefined);
    const isNew = info && !info.tokens?.input && !info.tokens?.output;
    await (isNew ? publish("session.created", { info }) : publish("session.resumed", { sessionID: id }));
  }

  async function joined(id) {
    if (!sessions.has(id)) sessions.set(id, { started: start(id), responses: new Map() });
    await sessions.get(id).started;
    return sessions.get(id);
  }

  function begin(session, id, details) {
    if (session.lastEnded === id) return;
    if (!session.responses.has(id)) session.responses.set(id, Promise.withResolvers());
    Object.assign(session.responses.get(id), details);
  }

  function end(session, id, { sessionID, tokens, cost, finish, model }) {
    const response = session.responses.get(id);
    const { id: modelID, providerID } = model ?? response?.model ?? session.model ?? {};
    const time = { created: response?.created ?? Date.now(), completed: Date.now() };
    const info = { id, sessionID, role: "assistant", modelID, providerID, time, tokens, cost, finish };
    publish("message.updated", { info });
    session.lastEnded = id;
    session.responses.delete(id);
    response?.resolve();
  }

  // The next request can be ready before the event that has the last response's usage.
  async function usageArrived(session) {
    let timer;
    const late = new Promise((resolve) => (timer = setTimeout(resolve, USAGE_WITHIN_MS)));
    await Promise.race([Promise.all([...session.responses.values()].map((each) => each.promise)), late]);
    clearTimeout(timer);
    session.responses.clear();
  }

  function observe({ type, id, created, data }) {
    const session = sessions.get(data?.sessionID);
    if (!session) return;
    if (type === "session.step.started") {
      begin(session, data.assistantMessageID, { model: data.model, created });
    } else if (type === "session.step.ended" || type === "session.step.failed") {
      end(session, data.assistantMessageID, data);
    } else if (type === "session.compaction.started") {
      session.compaction = data.inputID ?? id.replace(/^evt_/, "msg_"); // The database has it under this id.
      begin(session, session.compaction, { created });
    } else if (type === "session.compaction.ended" || type === "session.compaction.failed") {
      end(session, session.compaction ?? id, data);
      session.compaction = undefined;
      if (type === "session.compaction.ended") publish("session.compacted", data, id);
    } else if (/^session\.execution\.(succeeded|failed|interrupted)$/.test(type)) {
      if (!session.isIdle) publish("session.idle", data, id);
      session.isIdle = false;
    }
  }

  const toolInput = ({ tool, sessionID, input }, callID) => ({ tool, sessionID, callID, args: input });

  await context.tool.hook("execute.before", async (call) => {
    const { sessionID, messageID } = call;
    begin(await joined(sessionID), messageID, {});
    publish("message.updated", { info: { id: messageID, sessionID, role: "assistant" } });
    const key = `${messageID} ${call.id}`;
    const script = call.tool === "execute" ? undefined : scripts.get(key);
    const callID = script ? `${call.id}.${++script.count}` : call.id;
    await hooks["tool.execute.before"]({ ...toolInput(call, callID), args: undefined }, { args: call.input });
    script?.running.push({ callID, tool: call.tool, input: call.input });
    if (call.tool === "execute") scripts.set(key, { count: 0, running: [] });
  });

  await context.tool.hook("execute.after", async (call) => {
    const key = `${call.messageID} ${call.id}`;
    if (call.tool === "execute") scripts.delete(key);
    const running = scripts.get(key)?.running ?? [];
    const place = running.findIndex((each) => each.tool === call.tool && each.input === call.input);
    const input = toolInput(call, place < 0 ? call.id : running.splice(place, 1)[0].callID);
    if (call.status === "error") {
      const state = { status: "error", input: call.input, error: call.error?.message };
      return publish("message.part.updated", { part: { ...input, messageID: call.messageID, state } });
    }
    const { content = [] } = call.result;
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
    const text = parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
    const result = { output: text };
    await hooks["tool.execute.after"](input, result);
    const added = result.output.slice(text.length);
    if (added) call.result = { ...call.result, content: [...parts, { type: "text", text: added }] };
  });

  await context.session.hook("prompt", async ({ sessionID, messageID, prompt }) => {
    await joined(sessionID);
    await hooks["chat.message"]({ sessionID }, { message: { id: messageID }, parts: [{ type: "text", text: prompt.text }] });
  });

  await context.session.hook("context", async ({ sessionID, system }) => {
    const rules = [];
    await joined(sessionID);
    await hooks["experimental.chat.system.transform"]({ sessionID }, { system: rules });
    system.push(...rules.map((text) => ({ type: "text", text })));
  });

  await context.session.hook("model.request", async ({ sessionID, kind, model }) => {
    if (kind === "title") return joined(sessionID).then(() => hooks["chat.params"]({ sessionID, agent: kind, model }));
    if (kind !== "primary" && kind !== "compaction") return;
    const session = await joined(sessionID);
    if (kind === "primary") await usageArrived(session);
    Object.assign(session, { model, isIdle: false });
    await hooks["chat.params"]({ sessionID, model });
  });

  // `opencode run` can end its server as soon as the session is idle, so the last usage must be recorded before that.
  await context.session.hook("experimental.idle", async ({ sessionID }) => {
    const session = await joined(sessionID);
    await usageArrived(session);
    session.isIdle = true;
    publish("session.idle", { sessionID }, `idle after ${session.lastEnded}`);
    await hooks.dispose();
  });

  (async () => {
    for await (const event of context.event.subscribe()) observe(event);
  })().catch(() => {}); // The stream is cut when the server stops.

  return hooks.dispose;
}

export default { id: "burn", server: burn, setup };

// In OpenCode any throw blocks, so only a refusal may throw here.
export const burn = async ({ client, directory }) => {
  // A server cannot tell whether a person sent a prompt, so the hook finds that out.
  const headless = process.argv.includes("run") || (process.argv.includes("serve") ? null : false);
  const sessions = new Map();
  let notices = Promise.resolve(); // OpenCode does not wait for its events, but a gate must come after them.

  const known = (id) => sessions.get(id) ?? sessions.set(id, {}).get(id);
  const kept = (info) => info && { id: info.id, parentID: info.parentID, created: info.time?.created };

  // The session, then its parent, and so on to the root.
  async function lineage(id) {
    const found = [];
    while (id && !found.some((each) => each.id === id)) {
      const session = known(id);
      try {
        session.info ??= kept((await client.session.get({ path: { id } })).data);
      } catch {}
      found.push(session.info ?? { id });
      id = session.info?.parentID;
    }
    return found;
  }

  function show(message) {
    try {
      if (headless) console.error(message);
      else client.tui.showToast({ body: { message, variant: "warning", duration: 15000 } }).catch(() => {});
    } catch {}
  }

  async function send(event, id, payload) {
    const message = known(id).message;
    const reply = await ask(event, { lineage: await lineage(id), message, headless, ...payload }, directory);
    if (reply.rules) known(id).rules = reply.rules;
    return reply;
  }

  function notify(event, id, payload) {
    notices = notices.then(() => send(event, id, payload)).then((reply) => reply.person && show(reply.person));
    return (notices = notices.catch(() => {}));
  }

  async function gate(event, id, payload) {
    await notices;
    const reply = await send(event, id, payload);
    // The error that ends the root's turn is for the person. Any other goes to a model.
    const isRequest = event === "chat.params";
    const ends = reply.refuse && (isRequest || reply.endTurn) && !known(id).info?.parentID;
    if (reply.person && !ends) show(reply.person);
    if (reply.endTurn && !isRequest) known(id).ending = ends ? reply.person : reply.model;
    if (reply.refuse) throw new Error(ends && isRequest ? reply.person : reply.model);
  }

  return {
    async event({ event }) {
      const { sessionID, info, part } = event.properties ?? {};
      if (event.type === "session.created" && info) {
        Object.assign(known(info.id), { info: kept(info), started: true });
        notify(event.type, info.id, {});
      } else if (event.type === "session.resumed") {
        known(sessionID).started = true;
        notify(event.type, sessionID, {});
      } else if (event.type === "message.updated" && info?.role === "assistant") {
        if (info.time?.completed) notify(event.type, info.sessionID, { info });
        else known(info.sessionID).message = info.id;
      } else if (event.type === "message.part.updated" && part?.state?.status === "error") {
        const input = { tool: part.tool, callID: part.callID, args: part.state.input };
        notify("tool.error", part.sessionID, { message: part.messageID, input, output: { output: part.state.error } });
      } else if (event.type === "session.idle" || event.type === "session.compacted") {
        notify(event.type, sessionID, { id: event.id });
      }
    },
    async "chat.message"({ sessionID }, output) {
      const session = known(sessionID);
      if (!session.started) notify("session.resumed", sessionID, {});
      Object.assign(session, { started: true, ending: undefined });
      const parts = output.parts?.filter((part) => part.type === "text");
      session.promptSize = parts?.reduce((size, part) => size + (part.text?.length ?? 0), 0);
      const { modelID: model, providerID: provider } = output.message?.model ?? {};
      await notify("chat.message", sessionID, { id: output.message?.id, model, provider, output: { parts } });
    },
    async "chat.params"({ sessionID, agent, model }) {
      const named = { model: model?.id, provider: model?.providerID };
      // A title's request is stored nowhere, and must not use up a `burn resume --once`.
      if (agent === "title") {
        const id = sessionID.replace(/^title-/, ""); // A host that is built on OpenCode may put this before the id.
        return void notify("session.title", id, { ...named, size: known(id).promptSize });
      }
      const session = known(sessionID);
      const ending = session.ending;
      session.ending = undefined;
      await gate("chat.params", sessionID, named);
      if (ending) throw new Error(ending); // Aborting the session would kill the tools that still run.
    },
    async "chat.headers"({ sessionID, agent }, output) {
      const message = known(sessionID).message; // By this, burn's proxy and this plugin count the call once.
      if (message && agent !== "title" && output.headers) output.headers["x-burn-call"] = `~${message}`;
    },
    async "experimental.chat.system.transform"({ sessionID }, output) {
      await notices;
      if (known(sessionID).rules) output.system?.push(known(sessionID).rules);
    },
    "tool.execute.before": (input, output) => gate("tool.execute.before", input.sessionID, { input, output }),
    async "tool.execute.after"(input, output) {
      const result = { output: output?.output, content: output?.content };
      const reply = await send("tool.execute.after", input.sessionID, { input, output: result });
      if (reply.person) show(reply.person);
      if (!reply.model) return;
      if (typeof output?.output === "string") output.output += `\n\n${reply.model}`;
      else if (Array.isArray(output?.content)) output.content.push({ type: "text", text: reply.model });
    },
    dispose: () => notices,
  };
};

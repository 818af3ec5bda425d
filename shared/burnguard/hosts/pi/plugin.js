// In Pi a throw from `tool_call` blocks the call, so nothing here may throw.
export default function (pi) {
  let rules; // What burn last said of its guards. It goes into the system prompt.
  let response; // When the latest response began. With it, call ids are unique even on a server that reuses them.
  let isEnding = false;

  async function send(event, ctx, payload = {}) {
    const { sessionManager: store, model, mode } = ctx;
    const about = { session: store.getSessionId(), transcript: store.getSessionFile(), response };
    const headless = mode === "print" || mode === "json";
    const using = { model: model?.id, provider: model?.provider };
    const reply = await ask(event, { ...about, ...using, headless, ...payload }, ctx.cwd);
    try {
      if (reply.person && ctx.hasUI) ctx.ui.notify(reply.person, "warning");
      else if (reply.person) console.error(reply.person);
    } catch {} // The session has been replaced meanwhile.
    return reply;
  }

  pi.on("session_start", async ({ reason }, ctx) => {
    const resumed = ctx.sessionManager.getEntries().some((entry) => entry.type === "message");
    rules = (await send("session_start", ctx, { reason, resumed })).model;
  });
  pi.on("input", async ({ text, source }, ctx) => {
    if ((await send("input", ctx, { text, source })).refuse) return { action: "handled" };
  });
  pi.on("before_agent_start", ({ systemPrompt }) => {
    isEnding = false;
    if (rules) return { systemPrompt: `${systemPrompt}\n\n${rules}` };
  });
  // This runs before each model request. Aborting at a tool call instead would kill the tools that still run.
  pi.on("context", async (_, ctx) => {
    if (isEnding || (await send("context", ctx)).refuse) ctx.abort();
    isEnding = false;
  });
  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "assistant") return;
    const { usage, model, provider, stopReason, timestamp } = message;
    response = timestamp;
    if (stopReason !== "aborted" && stopReason !== "error" && !usage?.totalTokens) {
      await send("message_end", ctx, { model, provider });
    } else if (usage?.totalTokens && !ctx.sessionManager.getSessionFile()) {
      await send("message_end", ctx, { usage, model, provider });
    }
  });
  pi.on("tool_call", async ({ toolName, toolCallId, input }, ctx) => {
    const reply = await send("tool_call", ctx, { toolName, toolCallId, input });
    isEnding ||= Boolean(reply.endTurn);
    if (reply.refuse) return { block: true, reason: reply.model };
  });
  pi.on("tool_result", async ({ toolName, toolCallId, input, content, structuredContent }, ctx) => {
    const reply = await send("tool_result", ctx, { toolName, toolCallId, input, content });
    if (reply.model) return { content: [...(content ?? []), { type: "text", text: reply.model }], structuredContent };
  });
  pi.on("session_compact", async ({ reason, compactionEntry }, ctx) => {
    const usage = ctx.sessionManager.getSessionFile() ? undefined : compactionEntry?.usage;
    await send("session_compact", ctx, { reason, usage });
  });
  pi.on("agent_settled", async (_, ctx) => void (await send("agent_settled", ctx)));
  pi.on("session_shutdown", async ({ reason }, ctx) => void (await send("session_shutdown", ctx, { reason })));
}

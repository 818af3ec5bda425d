import { spawn } from "node:child_process";

// Hand one event to burn's hook. This never throws, and gives { refuse, endTurn, person, model }, each optional.
function ask(event, payload, cwd) {
  return new Promise((resolve) => {
    let timer;
    const answer = (reply) => {
      clearTimeout(timer);
      resolve(reply);
    };
    const fail = (cause) => {
      if (!WIRING.gates.includes(event)) return answer({});
      const outcome = WIRING.closed ? "was refused" : "went unchecked";
      const text = `burn could not decide, so this ${outcome}: ${cause}. To find out why: burn doctor`;
      answer(WIRING.closed ? { refuse: true, person: text, model: text } : { person: text });
    };
    try {
      const input = JSON.stringify({ hook_event_name: event, cwd, ...payload });
      const options = { cwd: "/", stdio: ["pipe", "pipe", "ignore"] };
      const hook = spawn("/bin/sh", ["-c", WIRING.commands[event]], options);
      const chunks = [];
      timer = setTimeout(() => {
        hook.kill("SIGKILL");
        fail("its hook gave no answer in time");
      }, WIRING.timeoutMs);
      hook.on("error", () => fail("its hook could not start"));
      hook.on("close", (code) => {
        if (code !== 0) return fail("its hook failed");
        try {
          answer({ ...JSON.parse(Buffer.concat(chunks).toString() || "{}") });
        } catch {
          fail("its hook's reply was not understood");
        }
      });
      hook.stdout.on("data", (chunk) => chunks.push(chunk));
      hook.stdin.on("error", () => {}); // A hook that has gone reads nothing, and "close" tells how it ended.
      hook.stdin.end(input);
    } catch {
      fail("the call could not be handed over");
    }
  });
}

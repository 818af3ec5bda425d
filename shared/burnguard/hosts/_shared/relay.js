import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";

// The program that is burn's hook, with its arguments, or nothing if burn is not there.
function findBurn() {
  const { argv, host, quickStart } = WIRING;
  if (argv) return existsSync(argv[0]) && existsSync(argv.at(-1)) ? argv : undefined;
  const onWindows = process.platform === "win32";
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local", "bin")].filter(isAbsolute);
  const program = folders.map((folder) => join(folder, onWindows ? "burn.exe" : "burn")).find(existsSync);
  if (!program) return undefined;
  // The first line of `burn` names its Python, which starts much faster on burn's own script.
  const [, python, prefix] = (!onWindows && /^#!((\S*)\/bin\/\S+)/.exec(readFileSync(program, "utf8"))) || [];
  const script = `${prefix}/${quickStart}`;
  return python && existsSync(script) ? [python, "-S", "-E", script, host] : [program, "hook", host];
}

// Hand one event to burn's hook. This never throws, and gives { refuse, endTurn, person, model }, each optional.
// A hook that pauses the agent first prints the reason, which goes to `onPause`. It then waits, until `signal` aborts.
function ask(event, payload, cwd, { onPause, signal } = {}) {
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
      const [program, ...words] = findBurn() ?? [];
      if (!program) return answer({ ...WIRING.ifMissing[event] });
      const options = { cwd: "/", stdio: ["pipe", "pipe", "ignore"], windowsHide: true };
      const hook = spawn(program, [...words, ...(WIRING.args[event] ?? [])], options);
      let output = "";
      let paused = false;
      const abort = () => paused && hook.kill("SIGKILL");
      signal?.addEventListener("abort", abort);
      timer = setTimeout(() => {
        hook.kill("SIGKILL");
        fail("its hook gave no answer in time");
      }, WIRING.timeoutMs);
      hook.on("error", () => fail("its hook could not start"));
      hook.on("close", (code) => {
        signal?.removeEventListener("abort", abort);
        if (code !== 0 && paused) return answer({ refuse: true, model: "burn STOP: stop, and report to the user." });
        if (code !== 0) return fail("its hook failed");
        try {
          answer({ ...JSON.parse(output || "{}") });
        } catch {
          fail("its hook's reply was not understood");
        }
      });
      hook.stdout.setEncoding("utf8").on("data", (text) => {
        output = (output + text).replace(/^\{"paused":.*\n/gm, (line) => {
          clearTimeout(timer);
          paused = true;
          if (signal?.aborted) abort();
          onPause?.(JSON.parse(line).paused);
          return "";
        });
      });
      hook.stdin.on("error", () => {}); // A hook that has gone reads nothing, and "close" tells how it ended.
      hook.stdin.end(input);
    } catch {
      fail("the call could not be handed over");
    }
  });
}

// The step at the job's end: stops the server, shows what it found, and gives its verdict.
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { raw } from "./inputs.mjs";
import { addToSummary, setVariables, step } from "./runner.mjs";
import { Server } from "./server.mjs";

// A cancelled job follows for as long as an interrupted run does, and then only waits for the report.
const cancelledFollowSeconds = 3;
const reportSeconds = 30;

const verdicts = {
  121: "an operation of this job failed, or under strict a refused call never succeeded; this step's log and the job's summary say which",
  122: "an operation of this job is unfinished, and the input strict is on; this step's log has a command that waits for it",
};

await step(async () => {
  // The main step failed, or left the work to an earlier use of the action.
  if (!process.env.STATE_folder) {
    return;
  }
  // The post steps of earlier actions come next, whatever happens below.
  setVariables(JSON.parse(process.env.STATE_restore));

  const server = new Server(path.join(process.env.STATE_folder, "server"));
  const hurried = await stop(server);
  const summary = server.summary();
  addToSummary(summary);
  const code = server.exitCode();
  // After a second signal, a server that found no failure reports, and then dies of that signal.
  const cutShort = hurried && summary !== "" && code === 128 + os.constants.signals.SIGTERM;
  if (code !== 0 && !cutShort) {
    throw new Error(verdicts[code] ?? `the server ${howItEnded(code)}, so this job's operations may not have been checked; its log is above`);
  }
});

// stop waits for the server to end, and says whether it had to cut the following short.
async function stop(server) {
  let hurryAt = raw("job-status") === "cancelled" ? Date.now() + cancelledFollowSeconds * 1000 : Infinity;
  let giveUpAt = Infinity;
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.on(signal, () => (hurryAt = 0));
  }
  // If a step has signalled it already, another signal would cut its following short.
  if (server.variables()) {
    server.signal("SIGTERM");
  }
  while (server.isRunning() && Date.now() < giveUpAt) {
    server.showLog();
    await sleep(100);
    if (Date.now() >= hurryAt && giveUpAt === Infinity) {
      server.signal("SIGTERM");
      giveUpAt = Date.now() + reportSeconds * 1000;
    }
  }
  server.signal("SIGKILL");
  server.showLog();
  return giveUpAt !== Infinity;
}

function howItEnded(code) {
  if (code === undefined) {
    return "was killed";
  }
  return code > 128 ? `died of signal ${code - 128}` : `ended with exit code ${code}`;
}

// The step itself: installs the command, starts the server, and sends the later steps through it.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { raw, readInputs } from "./inputs.mjs";
import { install } from "./install.mjs";
import { addToPath, maskPassword, required, saveState, setVariables, step } from "./runner.mjs";
import { Server } from "./server.mjs";
import { planVariables } from "./variables.mjs";

const startSeconds = 60;

await step(async () => {
  [raw("redis"), raw("upstream"), process.env.GCPSETTLE_REDIS ?? ""].forEach(maskPassword);
  if (process.platform === "win32") {
    throw new Error("the action needs Linux or macOS, since Windows has no SIGTERM to end the server with; wrap each command in 'gcpsettle run --' instead");
  }
  const inputs = readInputs();
  const settings = createHash("sha256").update(JSON.stringify([inputs.flags, inputs.redis])).digest("hex");
  if (process.env.GCPSETTLE_ACTION_DIR) {
    checkEarlierUse(process.env.GCPSETTLE_ACTION_DIR, settings);
    return;
  }

  const folder = fs.mkdtempSync(path.join(required("RUNNER_TEMP"), "gcpsettle-"));
  fs.chmodSync(folder, 0o755); // the command and the CA files are for any user
  const command = await install(inputs, path.join(folder, "bin"));
  const server = new Server(path.join(folder, "server"));
  await server.start(command, inputs.flags, inputs.redis);
  try {
    const served = await ready(server);
    maskPassword(served.HTTPS_PROXY);
    const { during, after } = planVariables(served, path.join(folder, "certs"));
    fs.writeFileSync(path.join(folder, "server", "settings"), settings);
    saveState({ folder, restore: JSON.stringify(after) });
    addToPath(path.dirname(command));
    setVariables({ ...during, GCPSETTLE_ACTION_DIR: folder });
  } catch (error) {
    server.signal("SIGKILL");
    throw error;
  } finally {
    server.showLog();
  }
  console.log(`The later steps call Google through gcpsettle. ${inputs.redis ? "They share quotas through the store." : "The input redis is empty, so they share no quotas with other jobs."}`);
});

async function ready(server) {
  for (const deadline = Date.now() + startSeconds * 1000; Date.now() < deadline; await sleep(25)) {
    if (!server.isRunning()) {
      throw new Error(`the server did not start: ${server.lastLine() || "it ended without a word"}`);
    }
    const variables = server.variables();
    if (variables) {
      return variables;
    }
  }
  throw new Error(`the server was not ready after ${startSeconds} s`);
}

// A second server behind the first would throttle and report everything twice, so the first goes on alone.
// Other settings cannot just be ignored: they may be what keeps a test away from Google.
function checkEarlierUse(folder, settings) {
  if (!new Server(path.join(folder, "server")).isRunning()) {
    throw new Error("an earlier step of this job started gcpsettle, and its server has stopped; the log is at the job's end");
  }
  if (fs.readFileSync(path.join(folder, "server", "settings"), "utf8") !== settings) {
    throw new Error("an earlier step of this job started gcpsettle with other inputs; give both steps the same ones, or use two jobs");
  }
  console.log("An earlier step of this job started gcpsettle with the same settings, and that server goes on.");
}

// Runs gcpsettle serve across steps. They share no memory, so all that is known of it is in one private folder.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";

// Only a parent learns a process's exit code, and the step that starts serve is soon gone.
// So a shell stays to write the code down. The trap keeps it there through a signal to both.
const keeper = 'trap : HUP INT TERM; "$@"; echo $? >exit-code';

// The step's own secrets, and its files, which the runner reads only when that step ends.
const stepOnly = /^(INPUT_|STATE_|ACTIONS_.*TOKEN$|GITHUB_(ENV|OUTPUT|PATH|STATE)$|GCPSETTLE_REDIS$)/;

export class Server {
  #folder;
  #shown = 0;

  constructor(folder) {
    this.#folder = folder;
  }

  // start returns before the server is ready. It holds none of the step's pipes, so the step can end.
  async start(command, flags, redis) {
    fs.mkdirSync(this.#folder, { mode: 0o700 });
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !stepOnly.test(name)));
    env.GITHUB_STEP_SUMMARY = this.#file("summary");
    if (redis) {
      env.GCPSETTLE_REDIS = redis;
    }
    const log = fs.openSync(this.#file("log"), "a");
    const args = ["-c", keeper, "sh", command, "serve", `--env-file=${this.#file("env")}`, ...flags];
    const child = spawn("/bin/sh", args, { cwd: this.#folder, env, detached: true, stdio: ["ignore", log, log] });
    fs.closeSync(log);
    await once(child, "spawn");
    child.unref();
    fs.writeFileSync(this.#file("keeper"), String(child.pid));
  }

  // variables returns what a client needs, or undefined unless the server is listening.
  variables() {
    const lines = this.#read("env").split("\n").map((line) => /^(\w+)=(.*)$/.exec(line)).filter(Boolean);
    return lines.length > 0 ? Object.fromEntries(lines.map(([, name, value]) => [name, value])) : undefined;
  }

  isRunning() {
    return this.exitCode() === undefined && isAlive(Number(this.#read("keeper")));
  }

  // exitCode is undefined while the server runs, and if the shell was killed with it.
  exitCode() {
    const text = this.#read("exit-code");
    return text.endsWith("\n") ? Number(text) : undefined;
  }

  // signal reaches the server through the process group that it shares with the shell.
  signal(name) {
    if (this.isRunning()) {
      send(-Number(this.#read("keeper")), name);
    }
  }

  summary() {
    return this.#read("summary");
  }

  lastLine() {
    return this.#read("log").trimEnd().split("\n").at(-1);
  }

  // showLog prints the whole lines that it has not printed yet.
  showLog() {
    const log = fs.openSync(this.#file("log"), "r");
    const fresh = Buffer.alloc(fs.fstatSync(log).size - this.#shown);
    fs.readSync(log, fresh, { position: this.#shown });
    fs.closeSync(log);
    const whole = fresh.subarray(0, fresh.lastIndexOf("\n") + 1);
    this.#shown += whole.length;
    process.stdout.write(whole);
  }

  #file(name) {
    return path.join(this.#folder, name);
  }

  #read(name) {
    return readIfThere(this.#file(name));
  }
}

function readIfThere(file) {
  try {
    return fs.readFileSync(file, "utf8");
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") {
      return "";
    }
    throw error;
  }
}

function send(pid, signal) {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

// In a job's container nothing reaps an orphan, so a dead one still takes signals.
function isAlive(pid) {
  return pid > 0 && send(pid, 0) && !/^State:\s*Z/m.test(readIfThere(`/proc/${pid}/status`));
}

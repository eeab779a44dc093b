// How a step talks to GitHub's runner: commands on stdout, and files that variables name.
import { randomUUID } from "node:crypto";
import fs from "node:fs";

function command(name, text) {
  console.log(`::${name}::${text.replaceAll("%", "%25").replaceAll("\r", "%0D").replaceAll("\n", "%0A")}`);
}

// step runs a step's work, and fails the step with whatever that throws.
export async function step(work) {
  try {
    await work();
  } catch (error) {
    command("error title=gcpsettle", error.message);
    process.exitCode = 1;
  }
}

export function required(name) {
  if (!process.env[name]) {
    throw new Error(`${name} is not set; this script must run as a step of GitHub Actions`);
  }
  return process.env[name];
}

// maskPassword hides a URL's password in the job's log, in each form that a tool may print.
// It does not parse the URL, since a mistyped one holds a password too.
export function maskPassword(url) {
  const [, user, password] = /^([^:]*):(.+)@/s.exec(url.trim().replace(/^[^:@]*:\/\//, "")) ?? [];
  if (!password) {
    return;
  }
  const basic = Buffer.from(`${decode(user)}:${decode(password)}`).toString("base64");
  for (const secret of new Set([password, decode(password), basic])) {
    command("add-mask", secret);
  }
}

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function appendPairs(fileVariable, pairs) {
  const end = randomUUID();
  const lines = Object.entries(pairs).map(([name, value]) => `${name}<<${end}\n${value}\n${end}\n`);
  fs.appendFileSync(required(fileVariable), lines.join(""));
}

// setVariables sets variables for the later steps. The runner has no way to unset one.
export function setVariables(pairs) {
  appendPairs("GITHUB_ENV", pairs);
}

// saveState gives the post step a variable STATE_name for each pair.
export function saveState(pairs) {
  appendPairs("GITHUB_STATE", pairs);
}

export function addToPath(folder) {
  fs.appendFileSync(required("GITHUB_PATH"), `${folder}\n`);
}

export function addToSummary(markdown) {
  if (process.env.GITHUB_STEP_SUMMARY) {
    fs.appendFileSync(process.env.GITHUB_STEP_SUMMARY, markdown);
  }
}

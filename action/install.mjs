// Puts the command in a folder of its own, so that adding that to PATH hides no other program.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { required } from "./runner.mjs";

const attempts = 3;
const attemptTimeout = 120_000;

// install returns the path of the command inside folder.
export async function install({ binary, version }, folder) {
  const command = path.join(folder, "gcpsettle");
  fs.mkdirSync(folder);
  if (binary) {
    fs.symlinkSync(findBinary(binary), command);
  } else {
    unpack(await fetchRelease(releasePath(version)), folder);
  }
  return command;
}

function findBinary(name) {
  const folders = name.includes("/") ? ["."] : [".", ...(process.env.PATH ?? "").split(path.delimiter)];
  const file = folders.map((folder) => path.resolve(folder, name)).find(isFile);
  if (!file) {
    throw new Error(`the input binary names no file: ${name}`);
  }
  try {
    fs.accessSync(file, fs.constants.X_OK);
  } catch {
    throw new Error(`the input binary names a file that is not executable; run chmod +x ${file} first`);
  }
  return file;
}

function isFile(name) {
  try {
    return fs.statSync(name).isFile();
  } catch {
    return false;
  }
}

// releasePath returns where a release's files are, below a repository's releases.
function releasePath(version) {
  if (version.toLowerCase() === "latest") {
    return "latest/download";
  }
  const ref = process.env.GITHUB_ACTION_REF ?? "";
  const [, number] = /^v?(\d+\.\d+\.\d+(?:-[\w.-]+)?)$/i.exec(version || ref) ?? [];
  if (number) {
    return `download/v${number}`;
  }
  if (version) {
    throw new Error(`the input version takes three numbers, as in 1.2.3, or latest, not "${version}"`);
  }
  throw new Error(`the action is used ${ref ? `at ${ref}` : "from a folder"}, which names no release; give the input version, as in 1.2.3, or binary`);
}

async function fetchRelease(release) {
  const repository = process.env.GITHUB_ACTION_REPOSITORY || "gcpsettle/gcpsettle";
  const base = `${required("GITHUB_SERVER_URL")}/${repository}/releases/${release}`;
  const system = `${process.platform}_${process.arch === "x64" ? "amd64" : process.arch}`;
  useJobProxy();
  const checksums = await download(`${base}/checksums.txt`);
  const entry = new RegExp(`^([0-9a-f]{64}) [ *](gcpsettle_[\\w.+-]+_${system}\\.tar\\.gz)\\s*$`, "m");
  const [, want, name] = entry.exec(checksums.toString()) ?? [];
  if (!name) {
    throw new Error(`${base}/checksums.txt lists no archive for ${system}; build the command, and give the input binary`);
  }
  const archive = await download(`${base}/${name}`);
  const got = createHash("sha256").update(archive).digest("hex");
  if (got !== want) {
    throw new Error(`${name} has the checksum ${got}, but checksums.txt says ${want}, so it was not installed`);
  }
  console.log(`Downloaded ${name}, and its checksum is right.`);
  return archive;
}

// useJobProxy makes fetch honour the proxy variables, which it ignores by default. It needs Node 24.14.
function useJobProxy() {
  const settings = { no_proxy: process.env.no_proxy || process.env.NO_PROXY };
  for (const name of ["http_proxy", "https_proxy"]) {
    const value = process.env[name] || process.env[name.toUpperCase()];
    if (value) {
      settings[name] = value.includes("://") ? value : `http://${value}`;
    }
  }
  try {
    http.setGlobalProxyFromEnv?.(settings);
  } catch {
    throw new Error("cannot download the release through the job's HTTPS_PROXY or HTTP_PROXY; install the command, and give the input binary");
  }
}

async function download(url) {
  for (let attempt = 1; ; attempt++) {
    let status, cause;
    try {
      const response = await fetch(url, { signal: AbortSignal.timeout(attemptTimeout) });
      const body = Buffer.from(await response.arrayBuffer());
      if (response.ok) {
        return body;
      }
      status = response.status;
      cause = `HTTP ${status}`;
    } catch (error) {
      cause = error.cause?.message || error.cause?.code || error.message;
    }
    if (status === 404) {
      throw new Error(`${url} does not exist; give the input version a published release, or give binary`);
    }
    if (attempt === attempts) {
      throw new Error(`cannot download ${url}: ${cause}`);
    }
    await sleep(attempt * 1000);
  }
}

function unpack(archive, folder) {
  const file = path.join(folder, "release.tar.gz");
  fs.writeFileSync(file, archive);
  const tar = spawnSync("tar", ["-xzf", file, "--no-same-owner", "-C", folder, "gcpsettle"], { encoding: "utf8" });
  fs.rmSync(file);
  if (tar.status !== 0) {
    throw new Error(`cannot unpack the release with tar: ${tar.error?.message ?? tar.stderr.trim()}`);
  }
}

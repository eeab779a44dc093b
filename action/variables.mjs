// Decides what the job's later steps get, and what the steps after the server's end get back.
import fs from "node:fs";
import path from "node:path";

const proxyVariable = /^(https?|all)_proxy$/i;

// GitHub's own hosts, and where it keeps artifacts and caches.
const githubHosts = ["github.com", "githubusercontent.com", "ghcr.io", "blob.core.windows.net"];

// planVariables takes the server's variables, and copies the CA files that they name into folder.
export function planVariables(served, folder) {
  const during = { ...served, ...exemptions(served) };
  const after = {};
  fs.mkdirSync(folder);
  for (const [name, value] of Object.entries(during)) {
    if (path.isAbsolute(value)) {
      // An empty CA variable is not an unset one: httplib2 fails, and an old Requests stops checking
      // certificates. So it keeps naming a copy, which outlives the server and the CA's key.
      during[name] = path.join(folder, path.basename(value));
      fs.copyFileSync(value, during[name]);
      fs.chmodSync(during[name], 0o644); // a step may run as another user
      after[name] = process.env[name] || during[name];
    } else {
      after[name] = inEitherCase(process.env, name);
    }
  }
  return { during, after };
}

// To some clients, an empty variable in one case hides the value in the other.
function inEitherCase(env, name) {
  const other = name === name.toLowerCase() ? name.toUpperCase() : name.toLowerCase();
  return env[name] ?? (/_proxy$/i.test(name) ? env[other] : undefined) ?? "";
}

// exemptions keeps checkouts, artifacts and GitHub's API out of the tunnel. They then work if the server
// dies, and in actions whose HTTP client cannot give a proxy its password. A job that had a proxy
// already may have no other way out, so it gets none.
function exemptions(served) {
  if (Object.entries(process.env).some(([name, value]) => proxyVariable.test(name) && value)) {
    return {};
  }
  const own = [process.env.GITHUB_SERVER_URL, process.env.GITHUB_API_URL].filter(Boolean).map((url) => new URL(url).hostname);
  const hosts = ["localhost", "127.0.0.1", ...githubHosts, ...own];
  const env = { ...process.env, ...served };
  const extend = (name) => [...new Set([...inEitherCase(env, name).split(","), ...hosts])].filter(Boolean).join(",");
  // A step's env cannot hold one name in both cases. While no_proxy is unset, a step
  // can still go round the proxy with NO_PROXY: "*" and an empty https_proxy.
  return { NO_PROXY: extend("NO_PROXY"), ...(env.no_proxy && { no_proxy: extend("no_proxy") }) };
}

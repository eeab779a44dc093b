// Reads the inputs of action.yml. A message never repeats a value that may hold a password.
import os from "node:os";
import path from "node:path";

export function raw(name) {
  return (process.env[`INPUT_${name.toUpperCase()}`] ?? "").trim();
}

function line(name) {
  const value = raw(name);
  if (/[\r\n]/.test(value)) {
    throw new Error(`the input ${name} takes one value, and has several lines`);
  }
  return value;
}

function isOn(name) {
  const value = line(name).toLowerCase();
  if (["true", "yes", "y", "on", "1"].includes(value)) {
    return true;
  }
  if (["false", "no", "n", "off", "0", ""].includes(value)) {
    return false;
  }
  throw new Error(`the input ${name} takes true or false, not "${line(name)}"`);
}

// No shell reads an input, so nothing else would expand the tilde.
function fileName(name) {
  return line(name).replace(/^~(?=\/)/, () => os.homedir());
}

function upstream() {
  const value = line("upstream");
  // An unset variable must not send a test's calls to Google.
  if (value === "") {
    throw new Error("the input upstream is empty, perhaps from an unset variable; give a URL, or to call Google leave it out or write google");
  }
  if (value.toLowerCase() === "google") {
    return "";
  }
  // serve would refuse these too, but only after they had been in its arguments.
  if (/[@?#]/.test(value)) {
    throw new Error("the input upstream takes a URL with no user or query, such as http://127.0.0.1:8787");
  }
  return value;
}

// readInputs returns where the command comes from, the store's URL, and the flags of serve, which checks their values.
export function readInputs() {
  const version = line("version");
  const binary = fileName("binary");
  if (version && binary) {
    throw new Error("the inputs version and binary are both given; leave one out");
  }
  const report = fileName("report");
  const values = {
    follow: line("follow"),
    "max-delay": line("max-delay"),
    rate: line("rate"),
    upstream: upstream(),
    report: report === "" || report === "-" ? report : path.resolve(report),
  };
  const flags = [
    ...["strict", "hold", "verbose"].filter(isOn).map((name) => `--${name}`),
    ...Object.keys(values).filter((name) => values[name]).map((name) => `--${name}=${values[name]}`),
  ];
  return { version, binary, flags, redis: line("redis") || (process.env.GCPSETTLE_REDIS ?? "").trim() };
}

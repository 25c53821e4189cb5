import { stripVTControlCharacters } from "node:util";
import { KeeladmError } from "../errors.ts";

/** What `kubeadm join` needs. The token and the key are secrets. */
export interface JoinInfo {
  /** `host:port` */
  readonly endpoint: string;
  readonly token: string;
  /** Each is `sha256:` and 64 hex digits. */
  readonly caCertHashes: readonly string[];
  /** Opens the uploaded keys, which only a control plane needs. */
  readonly certificateKey?: string;
}

const valueFlags: Readonly<Record<string, { readonly shape: RegExp; readonly expected: string }>> = {
  "--token": { shape: /^[a-z0-9]{6}\.[a-z0-9]{16}$/, expected: "6 letters or digits, a dot, and 16 more" },
  "--discovery-token-ca-cert-hash": { shape: /^sha256:[0-9a-f]{64}$/i, expected: "sha256: and 64 hex digits" },
  "--certificate-key": { shape: /^[0-9a-f]{64}$/i, expected: "64 hex digits" },
};
const unpinned = "--discovery-token-unsafe-skip-ca-verification";
const knownFlags = new Set([...Object.keys(valueFlags), unpinned, "--control-plane", "--experimental-control-plane"]);
const endpointShape = /^(\[[0-9a-f:.]+\]|[\w.-]+):\d{1,5}$/i;

/** A line's words. A log may have put anything before the first that matters. */
type Line = string[];

interface Command {
  readonly lineNumber: number;
  readonly words: readonly string[];
}

/** Finds the join command in what kubeadm printed, as a terminal or a log has kept it. No error quotes a secret. */
export function parseJoinInfo(output: string): JoinInfo {
  const lines = linesOf(output);
  const commands = [...commandsIn(lines)];
  const [first] = commands;
  if (!first) {
    const failed = /error execution phase|\[ERROR /.test(output);
    throw new KeeladmError(`the text holds no kubeadm join command${failed ? "; it shows that kubeadm failed" : ""}`, {
      hint: "`kubeadm token create --print-join-command` prints one.",
    });
  }
  const found = commands.map(readCommand);
  const agreed = <T>(what: string, values: readonly (T | undefined)[]): T | undefined => {
    const given = values.filter((value) => value !== undefined);
    if (new Set(given.map(String)).size <= 1) return given[0];
    throw new KeeladmError(`the text holds several join commands, with different ${what}`, {
      hint: "Pass the output of one run.",
    });
  };
  agreed(
    "endpoints, tokens or CA hashes",
    found.map(({ endpoint, token, caCertHashes }) => [endpoint, token, ...caCertHashes]),
  );
  // `init` prints the key only with the control planes' command, and `upload-certs` only on a line of its own.
  const certificateKey = agreed("certificate keys", [
    ...found.map((info) => info.certificateKey),
    ...uploadKeys(lines),
  ]);
  const { endpoint, token, caCertHashes } = readCommand(first);
  return { endpoint, token, caCertHashes, ...(certificateKey && { certificateKey }) };
}

/** The key that `kubeadm init phase upload-certs` printed. */
export function parseCertificateKey(output: string): string | undefined {
  return [...uploadKeys(linesOf(output))].at(-1);
}

/** As Ansible's JSON and syslog spell control characters. */
const escapes: Readonly<Record<string, string>> = { "\\\\": "\\", "\\n": "\n" };

function linesOf(output: string): Line[] {
  const lines = stripVTControlCharacters(output.replace(/\\u001b|#033/g, "\u001b"))
    .replace(/\\[\\nrt"]|#01[15]/g, (escape) => escapes[escape] ?? " ")
    .split(/\r*\n|\r/)
    .map((line): Line => line.match(/\\|[^\s\\"',=]+/g) ?? []);
  rejoinBrokenWords(lines);
  return lines;
}

const isWhole = (word: string): boolean =>
  knownFlags.has(word) || Object.values(valueFlags).some(({ shape }) => shape.test(word));

/** A terminal wraps a long line in the middle of a word. The halves are joined only if they make a flag or a value. */
function rejoinBrokenWords(lines: readonly Line[]): void {
  for (const [index, line] of lines.entries()) {
    const next = lines[index + 1] ?? [];
    const joined = `${line.at(-1)}${next[0]}`;
    if (line.length === 0 || next.length === 0 || !isWhole(joined)) continue;
    line.pop();
    next[0] = joined;
  }
}

const commandAt = (line: Line): number =>
  line.findIndex((word, index) => /(^|\W)kubeadm$/.test(word) && line[index + 1] === "join");
const isFlag = (word: string): boolean => /^--[a-z]/.test(word);

function* commandsIn(lines: readonly Line[]): Generator<Command> {
  for (const [index, line] of lines.entries()) {
    const start = commandAt(line);
    if (start < 0) continue;
    const words = line.slice(start + 2);
    for (let next = index + 1; continueWith(words, lines[next]); next++);
    // kubeadm's prose and its errors mention the command too.
    if (words.some((word) => word === "--token" || endpointShape.test(word))) yield { lineNumber: index + 1, words };
  }
}

/** Adds a line to the command, without its log prefix, and says whether it was part of the command. */
function continueWith(words: string[], line: Line | undefined): boolean {
  if (!line || commandAt(line) >= 0) return false;
  const continued = words.at(-1) === "\\";
  if (line.length === 0) return continued;
  const awaited = valueFlags[words.at(continued ? -2 : -1) ?? ""];
  const belongs = (word: string): boolean =>
    awaited ? awaited.shape.test(word) : continued ? isFlag(word) : knownFlags.has(word);
  const start = line.findIndex(belongs);
  if (start < 0) return false;
  if (continued) words.pop();
  for (const word of line.slice(start)) words.push(word);
  return true;
}

function readCommand({ lineNumber, words }: Command): JoinInfo {
  const unusable = (why: string): Error => new KeeladmError(`the join command on line ${lineNumber} ${why}`);
  const valuesOf = (flag: string): string[] =>
    words.flatMap((word, index) => {
      if (word !== flag) return [];
      // Several hashes may follow one flag, with commas.
      let end = index + 2;
      while (words[end]?.startsWith("sha")) end++;
      const values = [words[index + 1] ?? "", ...words.slice(index + 2, end)];
      const { shape, expected } = valueFlags[flag] ?? {};
      if (!values.every((value) => shape?.test(value)))
        throw unusable(`is cut off or damaged: ${flag} takes ${expected}`);
      return values.map((value) => value.toLowerCase());
    });
  const [[token], hashes, [certificateKey]] = [
    valuesOf("--token"),
    valuesOf("--discovery-token-ca-cert-hash"),
    valuesOf("--certificate-key"),
  ];
  const last = words.at(-1) ?? "";
  if (last === "\\" || (!knownFlags.has(last) && [...knownFlags].some((flag) => flag.startsWith(last))))
    throw unusable("is cut off");
  const endpoint = words.find((word) => endpointShape.test(word));
  if (!endpoint) throw unusable("names no host:port");
  if (!token) throw unusable("has no --token");
  if (hashes.length === 0 && !words.includes(unpinned)) throw unusable("has no --discovery-token-ca-cert-hash");
  return { endpoint, token, caCertHashes: [...new Set(hashes)], ...(certificateKey && { certificateKey }) };
}

function* uploadKeys(lines: readonly Line[]): Generator<string> {
  for (const [index, line] of lines.entries()) {
    if (!line.join(" ").endsWith("Using certificate key:")) continue;
    const key = [index + 1, index + 2]
      .flatMap((at) => lines[at] ?? [])
      .find((word) => valueFlags["--certificate-key"]?.shape.test(word));
    if (!key) throw new KeeladmError(`the certificate key on line ${index + 2} is cut off: it takes 64 hex digits`);
    yield key.toLowerCase();
  }
}

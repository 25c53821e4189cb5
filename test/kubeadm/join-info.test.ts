import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { KeeladmError } from "../../src/errors.ts";
import { parseJoinInfo } from "../../src/kubeadm/join-info.ts";
import { inFreshFolder } from "../cli/program.ts";

const [token, hash, other, key] = [
  "ab12cd.0123456789uvwxyz",
  `sha256:${"1f".repeat(32)}`,
  `sha256:${"2e".repeat(32)}`,
  "3d".repeat(32),
];
const worker = { endpoint: "api.example.com:8443", token, caCertHashes: [hash] };
const controlPlane = { ...worker, certificateKey: key };
const oneLine = `kubeadm join ${worker.endpoint} --token ${token}     --discovery-token-ca-cert-hash ${hash} `;

const initOutput = `W0101 10:00:00.000000     812 checks.go:846] a warning
[upload-certs] Using certificate key:
${key}
Run kubeadm join on each further control plane:

  kubeadm join ${worker.endpoint} --token ${token} \\
\t--discovery-token-ca-cert-hash ${hash} \\
\t--control-plane --certificate-key ${key}

Please note: "kubeadm init phase upload-certs --upload-certs" uploads them again.

kubeadm join ${worker.endpoint} --token ${token} \\
\t--discovery-token-ca-cert-hash ${hash} 
`;

const eachLine = (change) => (text) => text.split("\n").map(change).join("\n");
const wrapAt = (width) => eachLine((line) => line.replace(new RegExp(`.{${width}}(?=.)`, "g"), "$&\n"));

const keptAs = {
  "as printed": (text) => text,
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  "a terminal's doubled CR": (text) => text.replaceAll("\n", "\r\r\n"),
  "lone CR": (text) => text.replaceAll("\n", "\r"),
  "a BOM": (text) => `\uFEFF${text}`,
  "blank lines between": (text) => text.replaceAll("\n", "\n\n"),
  "spaces after each line": eachLine((line) => `${line}  `),
  "colour codes": eachLine((line) => `\u001b[0;32m${line.replace("--token", "\u001b[1m$&\u001b[22m")}\u001b[0m`),
  "cloud-init's prefix": eachLine((line) => `[   71.204112] cloud-init[812]: ${line}`),
  "a timestamp": eachLine((line) => `2026-01-01T10:00:00.1234567Z ${line}`),
  "Terraform's prefix": eachLine((line) => `null_resource.init (remote-exec): ${line}`),
  syslog: eachLine((line) => `Jan  1 10:00:00 cp1 sh[9]: ${line.replace("\t", "#011")}`),
  "Ansible's JSON": (text) => JSON.stringify({ stdout: text, stdout_lines: text.split("\n") }, null, 4),
  "--flag=value": (text) => text.replace(/(--token|-hash|--certificate-key) /g, "$1="),
  "1.14's spelling": (text) => text.replace("--control-plane", "--experimental-control-plane").replaceAll("\t", "    "),
  "no backslashes": (text) => text.replaceAll(" \\\n", "\n"),
  "a break between flag and value": (text) => text.replaceAll("-hash ", "-hash \\\n  "),
};

test.each(Object.entries(keptAs))("reads output with %s", (_, keep) => {
  expect(parseJoinInfo(keep(initOutput))).toStrictEqual(controlPlane);
  expect(parseJoinInfo(keep(`${oneLine}\n`))).toStrictEqual(worker);
});

test("reads lines that a terminal has wrapped at any width", () => {
  const withKey = `${oneLine}--control-plane --certificate-key ${key}`;
  for (let width = 72; width < withKey.length; width++) {
    expect(parseJoinInfo(wrapAt(width)(withKey))).toStrictEqual(controlPlane);
    expect(parseJoinInfo(wrapAt(width)(initOutput))).toStrictEqual(controlPlane);
  }
});

test.each([
  [`${oneLine} --discovery-token-ca-cert-hash ${other}`, { caCertHashes: [hash, other] }],
  [`${oneLine.trimEnd()},${other}`, { caCertHashes: [hash, other] }],
  [`sudo /usr/bin/${oneLine.replace(worker.endpoint, "[2001:db8::1]:6443")}`, { endpoint: "[2001:db8::1]:6443" }],
  [
    `kubeadm join --token ${token} ${worker.endpoint} --discovery-token-unsafe-skip-ca-verification`,
    { caCertHashes: [] },
  ],
  [`[upload-certs] Using certificate key:\n${key}\n${oneLine}`, { certificateKey: key }],
  [`${oneLine}--control-plane`, {}],
])("reads %s", (text, differences) => {
  expect(parseJoinInfo(text)).toStrictEqual({ ...worker, ...differences });
});

test.each([
  ["", "holds no kubeadm join command"],
  ["error execution phase preflight: see kubeadm join --help", "it shows that kubeadm failed"],
  [oneLine.slice(0, -9), "line 1 is cut off or damaged: --discovery-token-ca-cert-hash takes sha256:"],
  [oneLine.replace(token, token.slice(0, -1)), "--token takes"],
  [`${oneLine}--certificate-key ${key}0`, "--certificate-key takes 64 hex digits"],
  [`${oneLine}\\\n`, "is cut off"],
  [`${oneLine}--control-plane --certif`, "is cut off"],
  [`kubeadm join a:1 --token ${token}`, "has no --discovery-token-ca-cert-hash"],
  [oneLine.replace(worker.endpoint, ""), "names no host:port"],
  [`${oneLine}\n${oneLine.replace("ab12cd", "zz12cd")}`, "several join commands"],
  [`Using certificate key:\n${key.slice(1)}\n${oneLine}`, "the certificate key on line 2 is cut off"],
])("refuses %j", (text, reason) => {
  expect(() => parseJoinInfo(text)).toThrow(reason);
});

test("a text that is cut anywhere gives the right values or an error, which quotes no secret", () => {
  const outcomeOf = (text) => {
    try {
      return parseJoinInfo(text);
    } catch (error) {
      return error instanceof KeeladmError && !/0123456789|3d3d/.test(error.message) ? "refused" : error;
    }
  };
  fc.assert(
    fc.property(fc.constantFrom(...Object.values(keptAs)), fc.nat(999), (keep, share) => {
      const text = keep(initOutput);
      expect(["refused", controlPlane]).toContainEqual(outcomeOf(text.slice(0, (text.length * share) / 1000)));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

describe("join-info parse", () => {
  const { keeladm, put } = inFreshFolder();

  test("reads a file or standard input, whatever other bytes a log holds", () => {
    put("log", Buffer.from(`\xff\n${initOutput}`, "latin1"));
    expect(JSON.parse(keeladm("join-info parse log").stdout)).toStrictEqual(controlPlane);
    expect(JSON.parse(keeladm("join-info parse", oneLine).stdout)).toStrictEqual(worker);
  });

  test.each([
    ["no command", "nothing here", 1, "no kubeadm join command"],
    ["UTF-16", Buffer.from(oneLine, "utf16le"), 2, "save it as UTF-8"],
    ["too much", Buffer.alloc(16 * 1024 * 1024 + 1), 2, "limit of 16 MiB"],
  ])("fails on %s", (_, input, status, reason) => {
    expect(keeladm("join-info parse", input)).toEqual({ status, stdout: "", stderr: expect.stringContaining(reason) });
  });
});

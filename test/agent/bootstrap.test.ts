import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { inFreshFolder } from "../cli/program.ts";

const { at, put, keeladm } = inFreshFolder();
const bootstrap = () => keeladm("agent bootstrap --root .");
const [settingsPath, tokenPath] = ["var/lib/keeladm/agent.yaml", "var/lib/keeladm/credentials/bootstrap-token"];
const certificatePath = "var/lib/kubelet/pki/kubelet-client-current.pem";
const [token, caBundle] = ["abcdef.0123456789abcdef", Buffer.from("the CA\n").toString("base64")];
const settings = (server = "api.example.com:6443") => `apiServer: {server: "${server}", caBundle: ${caBundle}}\n`;
const modeOf = (path) => statSync(at(path)).mode & 0o777;

beforeEach(() => put(tokenPath, `\uFEFF ${token}\r\n`));

describe.each([
  ["kubeadm", "etc/kubernetes/bootstrap-kubelet.conf", "etc/kubernetes/kubelet.conf"],
  ["gardener", "var/lib/kubelet/kubeconfig-bootstrap", "var/lib/kubelet/kubeconfig-real"],
])("in the %s layout", (layout, path, realPath) => {
  beforeEach(() => put(settingsPath, `${settings()}layout: ${layout}`));

  test("writes a private kubeconfig in an open folder, whatever the umask", () => {
    const umask = process.umask(0o077);
    onTestFinished(() => void process.umask(umask));
    expect(bootstrap()).toMatchObject({ status: 0, stdout: "" });
    const name = "kubelet-bootstrap";
    expect(parse(readFileSync(at(path), "utf8"))).toEqual({
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name, cluster: { server: "https://api.example.com:6443", "certificate-authority-data": caBundle } }],
      users: [{ name, user: { token } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      "current-context": name,
    });
    expect([modeOf(path), modeOf(dirname(path))]).toEqual([0o600, 0o755]);
  });

  test("replaces an old one, and leaves nothing beside it", () => {
    put(path, "old");
    chmodSync(at(path), 0o644);
    bootstrap();
    expect([readFileSync(at(path), "utf8").includes(token), modeOf(path)]).toEqual([true, 0o600]);
    expect(readdirSync(dirname(at(path)))).toHaveLength(1);
  });

  test.each([
    ["no bootstrap token", tokenPath, () => rmSync(at(tokenPath))],
    ["has its kubeconfig", realPath, () => put(realPath, "")],
    ["has its client certificate", certificatePath, () => put(certificatePath, "")],
  ])("does nothing and says: %s", (reason, decidingPath, arrange) => {
    arrange();
    expect(bootstrap()).toMatchObject({ status: 0, stderr: expect.stringContaining(`${reason} at ${decidingPath}`) });
    expect(existsSync(at(path))).toBe(false);
  });

  test.each([
    ["an empty token", tokenPath, () => put(tokenPath, " \n")],
    ["a token in UTF-16", tokenPath, () => put(tokenPath, Buffer.from(token, "utf16le"))],
    ["a folder for a token", tokenPath, () => [rmSync(at(tokenPath)), mkdirSync(at(tokenPath))]],
    ["a file for a folder", realPath, () => put(dirname(realPath), "")],
    [
      "a link to itself",
      certificatePath,
      () => [put("var/lib/kubelet/x", ""), symlinkSync("pki", at("var/lib/kubelet/pki"))],
    ],
    ["a folder in the way", path, () => put(`${path}/x`, "")],
  ])("fails on %s, and names the path", (_, named, arrange) => {
    arrange();
    const { status, stderr } = bootstrap();
    expect([status, stderr.includes(named), stderr.includes(token)]).toEqual([1, true, false]);
  });
});

test("tokenFile names another token, below the root", () => {
  put(settingsPath, `${settings("https://[2001:db8::1]")}tokenFile: /run/token`);
  put("run/token", "other");
  const { path } = JSON.parse(keeladm("agent bootstrap --root . -o json").stdout);
  expect(readFileSync(at(path), "utf8")).toMatch(/server: https:\/\/\[2001:db8::1\]\n[^]*token: other/);
});

test.each([
  [settings("http://api.example.com"), "agent.yaml:1:21: apiServer.server"],
  [settings().replace(caBundle, "-----BEGIN"), "not base64"],
  [`${settings()}layot: gardener`, "layout"],
  [`${settings()}formatVersion: 2`, "reads format 1"],
])("refuses the settings %j", (text, reason) => {
  put(settingsPath, text);
  expect(bootstrap()).toMatchObject({ status: 2, stderr: expect.stringContaining(reason) });
  expect(existsSync(at("etc"))).toBe(false);
});

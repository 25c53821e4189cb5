import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer as createPlainServer } from "node:http";
import { createServer } from "node:https";
import { createServer as createTcpServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { inspect } from "node:util";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { connect, withConnection } from "../../../src/clients/kube/connect.ts";
import { proxyLogin, startProxy } from "../proxies.ts";
import { newAuthority } from "./pki.ts";

const folder = mkdtempSync(join(tmpdir(), "keeladm-connect-"));
const authority = newAuthority(folder);
const alice = authority.issue("alice", "/CN=alice");
const base64 = (text) => Buffer.from(text).toString("base64");

/** Answers with what it saw of the request. */
function echo({ url, headers, headersDistinct, socket }, response) {
  if (url === "/never") return;
  const user = socket.getPeerCertificate?.().subject?.CN;
  const [as, asGroups] = ["user", "group"].map((name) =>
    headersDistinct[`impersonate-${name}`]?.map((value) => Buffer.from(value, "latin1").toString()),
  );
  const { host, authorization: login } = headers;
  response.end(JSON.stringify({ url, host, login, user, as, asGroups, sni: socket.servername }));
}
const serving = authority.issue("server", "/CN=server", ["127.0.0.1", "api.test"]);
const servers = [
  createServer({ ...serving, ca: authority.cert, requestCert: true, rejectUnauthorized: false }, echo),
  createPlainServer(echo),
];
await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
const [address, plainAddress] = servers.map((server) => `127.0.0.1:${server.address().port}`);
afterAll(() => {
  for (const server of servers) server.close();
  rmSync(folder, { recursive: true });
});

function write(name, content, mode = 0o600) {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), content, { mode });
  return join(folder, name);
}

const config = (user = {}, cluster = {}) => ({
  clusters: [{ name: "c", cluster: { server: `https://${address}`, "certificate-authority": "ca.crt", ...cluster } }],
  users: [{ name: "u", user }],
  contexts: [{ name: "x", context: { cluster: "c", user: "u", namespace: "team" } }],
  "current-context": "x",
});
const file = (...parts) => write("config", stringify(config(...parts)));

async function open(options, env = {}) {
  const surroundings = { env: { HOME: join(folder, "nobody"), ...env }, serviceAccountFolder: folder };
  const connection = await connect(options, surroundings);
  onTestFinished(() => connection.close());
  return { ...connection, ask: () => connection.client.get("/api") };
}
const seen = async (options, env) => (await open(options, env)).ask();
const seenWith = (...parts) => seen({ kubeconfig: file(...parts) });

describe("the server", () => {
  test("is asked at its own host and below its path", async () => {
    expect(await seenWith({}, { server: `https://${address}/k8s/c-1/` })).toEqual({
      url: "/k8s/c-1/api",
      host: address,
      sni: false,
    });
  });

  test("is known by tls-server-name", async () => {
    expect(await seenWith({}, { "tls-server-name": "api.test" })).toMatchObject({ sni: "api.test" });
    await expect(seenWith({}, { "tls-server-name": "other.test" })).rejects.toThrow("does not match");
  });

  test("is trusted without an authority only on request", async () => {
    const bare = { "certificate-authority": null };
    await expect(seenWith({}, bare)).rejects.toThrow(/did not answer: .*certificate/);
    expect(await seenWith({}, { ...bare, "insecure-skip-tls-verify": true })).toMatchObject({ url: "/api" });
  });

  test("gets no secret over plain HTTP", async () => {
    expect(await seenWith({ token: "t" }, { server: `http://${plainAddress}` })).toEqual({
      url: "/api",
      host: plainAddress,
    });
  });

  test("is left when the signal aborts", async () => {
    const stop = new AbortController();
    servers[0].once("request", () => stop.abort(new Error("enough")));
    const asking = withConnection({ kubeconfig: file(), signal: stop.signal }, (client) => client.get("/never"));
    await expect(asking).rejects.toThrow(/^enough$/);
  });
});

describe.each(["http", "https", "socks5"])("a proxy on %s", (kind) => {
  // Only the proxy knows this name.
  const [name, plainName] = [address, plainAddress].map((each) => each.replace("127.0.0.1", "api.test"));
  const user = { token: "t", "client-certificate": "alice.crt", "client-key": alice.keyFile };
  const start = async (login = proxyLogin) => {
    const proxy = await startProxy(kind, serving);
    return { ...proxy, url: `${kind}://${login}@${proxy.host}` };
  };

  test("is taken from proxy-url, whatever the environment says, and the server sees nothing of it", async () => {
    const { url, asked } = await start();
    const kubeconfig = file(user, { server: `https://${name}/k8s`, "proxy-url": url });
    const { ask } = await open({ kubeconfig }, { HTTPS_PROXY: "ftp://none", NO_PROXY: "*" });
    const answer = { url: "/k8s/api", host: name, login: "Bearer t", user: "alice", sni: "api.test" };
    expect([await ask(), await ask(), asked]).toEqual([answer, answer, [name]]);
  });

  test("is taken from HTTPS_PROXY, but not for this machine", async () => {
    const { url, asked } = await start();
    await seen({ kubeconfig: file(user) }, { HTTPS_PROXY: url });
    await seen({ kubeconfig: file(user, { server: `https://${name}` }) }, { HTTPS_PROXY: url });
    expect(asked).toEqual([name]);
  });

  test("carries plain HTTP", async () => {
    const kubeconfig = file(user, { server: `http://${plainName}`, "insecure-skip-tls-verify": true });
    expect(await seen({ kubeconfig }, { http_proxy: (await start()).url })).toEqual({ url: "/api", host: plainName });
  });

  test("that refuses the login is named without it", async () => {
    const { url, host } = await start("me:hunter2");
    const error = await seenWith(user, { "proxy-url": url }).catch((thrown) => thrown);
    expect(error.message).toMatch(new RegExp(`cannot get through the proxy ${host}: .*(407|Authentication)`));
    expect(inspect(error, { depth: 9 })).not.toContain("hunter2");
  });

  test("that never answers is left when the signal aborts", async () => {
    const [silent, stop] = [createTcpServer().listen(0, "127.0.0.1"), new AbortController()];
    onTestFinished(() => void silent.close());
    await once(silent, "listening");
    const kubeconfig = file(user, { "proxy-url": `${kind}://127.0.0.1:${silent.address().port}` });
    const asking = withConnection({ kubeconfig, signal: stop.signal }, (client) => client.get("/api"));
    const [socket] = await once(silent, "connection");
    await once(socket, "data");
    stop.abort(new Error("enough"));
    await Promise.all([expect(asking).rejects.toThrow(/^enough$/), once(socket, "close")]);
  });
});

test("an https proxy must have a certificate that is trusted", async () => {
  const { host, asked } = await startProxy("https", authority.issue("other", "/CN=other", ["other.test"]));
  await expect(seenWith({}, { "proxy-url": `https://${proxyLogin}@${host}` })).rejects.toThrow(
    /proxy .*does not match/,
  );
  expect(asked).toEqual([]);
});

describe("the user", () => {
  test.each([
    { "client-certificate": "alice.crt", "client-key": alice.keyFile },
    { "client-certificate-data": base64(alice.cert), "client-key-data": base64(alice.key) },
  ])("signs in with a certificate (%#)", async (user) => {
    const cluster = { "certificate-authority": "", "certificate-authority-data": base64(authority.cert) };
    expect(await seenWith(user, cluster)).toMatchObject({ user: "alice" });
  });

  test("keeps a token of digits as it was typed", async () => {
    const kubeconfig = write("config", stringify(config({ token: "T" })).replace(": T", ": 00123456789012345678901"));
    expect(await seen({ kubeconfig })).toMatchObject({ login: "Bearer 00123456789012345678901" });
  });

  const plugin = (status, more = {}) => {
    write("runs", "");
    const answer = JSON.stringify({ kind: "ExecCredential", status });
    write(
      "bin/login",
      `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >>"$1"\necho "$ANSWER" | /bin/sed 's/@/\\\\n/g'`,
      0o755,
    );
    const env = [{ name: "ANSWER", value: answer.replaceAll("\\n", "@") }];
    const apiVersion = "client.authentication.k8s.io/v1";
    const args = [join(folder, "runs")];
    return { exec: { apiVersion, command: "./bin/login", args, env, interactiveMode: "Never", ...more } };
  };
  const runs = () => readFileSync(join(folder, "runs"), "utf8").trim().split("\n").map(JSON.parse);

  test("runs a plugin once, and tells it of the cluster", async () => {
    const { ask } = await open({ kubeconfig: file(plugin({ token: "t" }, { provideClusterInfo: true })) });
    expect(await Promise.all([ask(), ask()])).toMatchObject([{ login: "Bearer t" }, { login: "Bearer t" }]);
    expect(runs()).toMatchObject([{ spec: { interactive: false, cluster: { server: `https://${address}` } } }]);
  });

  test("runs a plugin again when its answer has expired", async () => {
    const { ask } = await open({
      kubeconfig: file(plugin({ token: "t", expirationTimestamp: "2001-01-01T00:00:00Z" })),
    });
    await ask();
    const before = runs().length;
    await ask();
    expect(runs().length).toBeGreaterThan(before);
  });

  test("impersonates, as the kubeconfig that keeladm issues for a user does", async () => {
    const [as, asGroups] = ["Łucja", ["a, b", "開発"]];
    expect(await seenWith({ token: "t", as, "as-groups": asGroups })).toMatchObject({ as: [as], asGroups });
    expect(await seenWith({ token: "t", as })).not.toHaveProperty("asGroups");
  });

  test("takes a certificate from a plugin", async () => {
    const user = plugin({ clientCertificateData: alice.cert, clientKeyData: alice.key });
    expect(await seenWith(user)).toMatchObject({ user: "alice" });
  });

  test.each([
    [() => plugin({ password: "hunter2" }), "did not print an ExecCredential"],
    [() => plugin({}, { command: "./absent", args: ["hunter2"] }), "./absent is not installed"],
    [() => plugin({}, { command: "/bin/sh", args: ["-c", "echo hunter2; exit 3"] }), "failed with status 3"],
    [() => plugin({}, { apiVersion: "hunter2" }), "no usable exec.apiVersion"],
    [() => ({ token: ["hunter2"] }), "no usable token"],
    [() => ({ token: "hunter2\nhunter2" }), "holds a line break"],
    [() => ({ username: "me", password: "hunter2" }), "has username, which keeladm does not support"],
    [() => ({ "auth-provider": { config: { "id-token": "hunter2" } } }), "has auth-provider"],
    [() => ({ token: "hunter2", as: "root", "as-uid": "0" }), "has as-uid,"],
    [() => ({ token: "hunter2", "as-groups": ["admins"] }), "needs a user under as"],
    [() => ({ token: "hunter2", as: "root\nx: y" }), "control character"],
    [() => ({ "client-key-data": "hunter2" }), "needs both"],
    [() => ({ "client-certificate": "alice.crt", "client-key": "hunter2" }), "as client-key: ENOENT"],
    [() => ({ "client-certificate": "alice.crt", "client-key": "ca.key" }), "not a pair"],
  ])("is refused with no secret in the error (%#)", async (user, message) => {
    const error = await seenWith(user()).catch((thrown) => thrown);
    expect(error.message).toContain(message);
    expect(inspect(error)).not.toContain("hunter2");
  });
});

describe("the file", () => {
  const withToken = (token) => stringify(config({ token }, { "certificate-authority": authority.certFile }));

  test("is the flag's, else $KUBECONFIG's, else the one at home, else the pod's account", async () => {
    write("token", "pod\n");
    const pod = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: address.split(":")[1] };
    const home = { ...pod, HOME: dirname(dirname(write("home/.kube/config", withToken("home")))) };
    const listed = { ...home, KUBECONFIG: write("listed", withToken("listed")) };
    const kubeconfig = write("flag", withToken("flag"));
    const answers = await Promise.all([seen({ kubeconfig }, listed), seen({}, listed), seen({}, home), seen({}, pod)]);
    expect(answers.map(({ login }) => login)).toEqual(["Bearer flag", "Bearer listed", "Bearer home", "Bearer pod"]);
    await expect(seen({ context: "x" }, pod)).rejects.toThrow("there is no kubeconfig at");
  });

  test("of a token is read for each request", async () => {
    write("token", "first");
    const { ask } = await open({ kubeconfig: file({ tokenFile: "token" }) });
    expect(await ask()).toMatchObject({ login: "Bearer first" });
    write("token", "second");
    expect(await ask()).toMatchObject({ login: "Bearer second" });
  });

  test("that names a thing first wins, and its paths are relative to itself", async () => {
    write("first/token", "first");
    const first = write("first/config", stringify({ users: [{ name: "u", user: { tokenFile: "token" } }] }));
    const paths = [join(folder, "absent"), write("empty", ""), "", first, file({ token: "second" })];
    const { ask, namespace } = await open({}, { KUBECONFIG: paths.join(delimiter) });
    expect([namespace, (await ask()).login]).toEqual(["team", "Bearer first"]);
  });

  test("may hold entries that are broken and not in use", async () => {
    const { users, contexts, ...rest } = config({ username: "me" });
    users.push({ name: "007", user: { token: "t" } });
    contexts.push({ name: "no", context: { cluster: "c", user: "007" } });
    const kubeconfig = write("config", stringify({ ...rest, users, contexts }));
    expect(await seen({ kubeconfig, context: "no" })).toMatchObject({ login: "Bearer t" });
  });

  test.each([
    ["JSON", JSON.stringify(config({ token: "t" }), null, "\t")],
    ["a BOM and CRLF", `\uFEFF${withToken("t").replaceAll("\n", "\r\n")}`],
    ["UTF-16", Buffer.from(`\uFEFF${withToken("t")}`, "utf16le")],
    ["a merge key", `login: &login {token: t}\n${withToken("t").replace("      token: t", "      <<: *login")}`],
  ])("may be in %s", async (_, content) => {
    expect(await seen({ kubeconfig: write("config", content) })).toMatchObject({ login: "Bearer t" });
  });

  test.each([
    ['a: b\ntoken: "hunter2', "config:2:16: not a kubeconfig (missing char)"],
    ["token: *hunter2", "an alias cannot be resolved"],
    ["hunter2", "is not a mapping"],
    ["kind: hunter2", "no usable kind"],
    ["", "there is no current context"],
    [stringify({ ...config(), "current-context": "y" }), 'there is no context "y"'],
    [stringify({ ...config(), users: [] }), 'there is no user "u"'],
    [stringify({ ...config(), users: [{ name: "u" }, { name: "u" }] }), "is there twice"],
    [stringify(config({}, { server: "https://me:hunter2@127.0.0.1" })), "no usable server"],
    [stringify(config({}, { "proxy-url": "ftp://me:hunter2@127.0.0.1" })), "is not an http, https or socks5 URL"],
    [stringify(config({}, { "proxy-url": "http://me:1/hunter2@127.0.0.1" })), "the proxy-url of the cluster"],
    [stringify(config({}, { "insecure-skip-tls-verify": true })), "remove one"],
    [stringify(config({}, { "certificate-authority-data": "hunter2" })), "is not PEM"],
  ])("is refused without being quoted (%#)", async (content, message) => {
    const error = await seen({ kubeconfig: write("config", content) }).catch((thrown) => thrown);
    expect(error).toMatchObject({ exitStatus: 2, message: expect.stringContaining(message) });
    expect(inspect(error)).not.toContain("hunter2");
  });

  test("must exist if it is named", async () => {
    await expect(seen({ kubeconfig: join(folder, "absent") })).rejects.toThrow("cannot read the kubeconfig");
  });
});

// Each way of loading a CommonJS package names its exports differently.
test("the built command line and the built library both find their SOCKS client", async () => {
  const { host, asked } = await startProxy("socks5");
  const kubeconfig = file({}, { "proxy-url": `socks5://${proxyLogin}@${host}` });
  const library = `(await import("./dist/index.js")).unexpose({ namespace: "a", service: "a" }, { kubeconfig: process.argv[1] })`;
  for (const args of [
    ["dist/cli/keeladm.js", "unexpose", "--namespace=a", "--service=a", "--kubeconfig", kubeconfig],
    ["--input-type=module", "--eval", library, kubeconfig],
  ]) {
    asked.length = 0;
    // The server is no API server, so only the way there counts.
    await once(spawn(process.execPath, args, { stdio: "ignore" }), "exit");
    expect(asked).toHaveProperty("0", "an address:" + address.split(":")[1]);
  }
});

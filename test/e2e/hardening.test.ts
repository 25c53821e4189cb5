import { execFileSync } from "node:child_process";
import { generateKeyPairSync, sign } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { cisExceptions, failedCisChecks } from "./support/cis.ts";
import { kubectlFor, kubectlWith } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { pod, startPods } from "./support/workloads.ts";

const lab = new Lab("hardening");
const { keeladm } = lab;
const signingKey = generateKeyPairSync("rsa", { modulusLength: 2048 });
let kubectl, issuer;

function write(kubernetes = {}) {
  const oidc = { issuer, clientID: "k8s", usernameClaim: "email", groupsClaim: "groups", caFile: "./id.crt" };
  const podSecurity = { enforce: "baseline", exempt: ["monitoring"] };
  lab.write({ controlPlanes: ["cp"], workers: ["w"], spec: { kubernetes: { oidc, podSecurity, ...kubernetes } } });
}

const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout"];
const openssl = (...args) => execFileSync("openssl", args, { cwd: lab.folder, stdio: "pipe" }).toString();

/** Discovery and keys over TLS, which is all that an API server asks of an issuer. */
async function startIssuer() {
  issuer = `https://${lab.address("w")}:5556`;
  openssl(
    "req",
    "-x509",
    ...newKey,
    "id.key",
    "-out",
    "id.crt",
    "-subj",
    "/CN=id",
    "-addext",
    `subjectAltName=IP:${lab.address("w")}`,
  );
  const [key, cert] = ["id.key", "id.crt"].map((name) => readFileSync(join(lab.folder, name), "utf8"));
  const pages = {
    "/.well-known/openid-configuration": {
      issuer,
      jwks_uri: `${issuer}/keys`,
      id_token_signing_alg_values_supported: ["RS256"],
    },
    "/keys": { keys: [{ ...signingKey.publicKey.export({ format: "jwk" }), kid: "1" }] },
  };
  const program = `const pages = ${JSON.stringify(pages)};
    require("https").createServer(${JSON.stringify({ key, cert })}, ({ url }, answer) => answer.end(JSON.stringify(pages[url]))).listen(5556);`;
  await lab.sh("w", "cat >/root/issuer.cjs; systemd-run --quiet node /root/issuer.cjs", program);
}

function idToken(claims) {
  const payload = {
    iss: issuer,
    aud: "k8s",
    sub: "1",
    exp: Math.round(Date.now() / 1000) + 600,
    email: "ann@example.com",
    ...claims,
  };
  const body = [{ alg: "RS256", kid: "1" }, payload]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${body}.${sign("sha256", Buffer.from(body), signingKey.privateKey).toString("base64url")}`;
}

async function kubectlAs(user) {
  const config = await kubectl.json("config", "view", "--raw");
  return kubectlWith(JSON.stringify({ ...config, users: [{ name: config.users[0].name, user }] }));
}

/** Asks for a certificate, and returns the verdict. */
async function verdictOn(client, name, signer, commonName, ...extensions) {
  const text = openssl(
    "req",
    "-new",
    ...newKey,
    "/dev/null",
    "-subj",
    `/O=system:nodes/CN=${commonName}`,
    ...extensions,
  );
  const usages = ["digital signature", signer === "kubelet-serving" ? "server auth" : "client auth"];
  const spec = { request: btoa(text), signerName: `kubernetes.io/${signer}`, usages };
  const file = join(lab.folder, "request.json");
  writeFileSync(
    file,
    JSON.stringify({
      apiVersion: "certificates.k8s.io/v1",
      kind: "CertificateSigningRequest",
      metadata: { name },
      spec,
    }),
  );
  await client.ok("create", "--validate=false", "-f", file);
  const verdict = async () => (await kubectl.json("get", "csr", name)).status.conditions?.[0];
  await expect.poll(verdict).toBeDefined();
  const { type, message } = await verdict();
  return message ? `${type}: ${message}` : type;
}

const auditLog = async () => (await lab.sh("cp", "cat /var/log/kubernetes/audit/audit.log")).split("\n");

beforeAll(async () => {
  await lab.boot("cp", "w");
  await startIssuer();
  write();
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
});
afterAll(() => lab.close());

test("a node passes the CIS Benchmark's checks on files and flags, but for those that the manual lists", async () => {
  await expect.poll(() => failedCisChecks(lab, kubectl, "cp"), { timeout: 30_000 }).toEqual(cisExceptions());
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("the audit log says who touched a Secret, and not what is in it", async () => {
  await kubectl.ok("create", "secret", "generic", "vault", "--from-literal=word=open-sesame");
  await kubectl.ok("get", "secret", "vault");
  const lines = await auditLog();
  const touches = lines.filter((line) => line.includes('"name":"vault"')).map((line) => JSON.parse(line).verb);
  expect(touches).toEqual(["create", "get"]);
  expect(lines.filter((line) => line.includes(btoa("open-sesame")))).toEqual([]);
});

test("an issuer's token logs in, with groups that cannot pass for Kubernetes' own", async () => {
  const ann = await kubectlAs({ token: idToken({ groups: ["ops", "system:masters"] }) });
  await expect
    .poll(async () => (await ann.json("auth", "whoami")).status.userInfo)
    .toMatchObject({
      username: "ann@example.com",
      groups: ["oidc:ops", "oidc:system:masters", "system:authenticated"],
    });
  expect((await ann.attempt("get", "secrets")).stderr).toContain("orbidden");
  const other = await kubectlAs({ token: idToken({ aud: "another" }) });
  expect((await other.attempt("get", "--raw=/api")).stderr).toContain("logged in");
});

test("a pod that breaks the standard is refused, unless its namespace is exempt", async () => {
  await kubectl.ok("create", "namespace", "monitoring");
  const { metadata, ...rest } = pod("nosy", { hostPID: true });
  const made = (namespace) =>
    kubectl.apply({ ...rest, metadata: { ...metadata, namespace } }).then(
      () => "made",
      ({ message }) => message,
    );
  await expect.poll(() => made("monitoring")).toBe("made");
  expect(await made("default")).toContain('violates PodSecurity "baseline');
});

test("a node gets no serving certificate for an address that it merely claims", async () => {
  const pem = btoa(await lab.sh("w", "cat /var/lib/kubelet/pki/kubelet-client-current.pem"));
  const node = await kubectlAs({ "client-certificate-data": pem, "client-key-data": pem });
  const ask = (name, names) =>
    verdictOn(node, name, "kubelet-serving", "system:node:w", "-addext", `subjectAltName=${names}`);
  expect(await ask("own", `DNS:w,IP:${lab.address("w")}`)).toBe("Approved");
  expect(await ask("unclaimed", "DNS:w,DNS:kubernetes")).toContain("is not the node's own");

  await lab.sh("w", "systemctl stop kubelet");
  const addresses = [{ type: "InternalIP", address: "10.96.0.1" }];
  await kubectl.ok(
    "patch",
    "node",
    "w",
    "--subresource=status",
    "--type=merge",
    `--patch=${JSON.stringify({ status: { addresses } })}`,
  );
  expect(await ask("claimed", "IP:10.96.0.1")).toBe('Denied: "10.96.0.1" belongs to the API server');
  await lab.sh("w", "systemctl start kubelet");
});

test("a join token gets a certificate for a free name once, and none for a node that exists", async () => {
  const { token } = JSON.parse((await keeladm.ok("join-info", "create", "-o", "json")).stdout);
  const joiner = await kubectlAs({ token });
  const ask = (request, name) => verdictOn(joiner, request, "kube-apiserver-client-kubelet", `system:node:${name}`);
  expect(await ask("takeover", "cp")).toBe("Denied: cp is a node of the cluster file");
  expect(await ask("first", "fresh")).toBe("Approved");
  expect(await ask("second", "fresh")).toContain("Denied: another machine has just been given");
  expect((await kubectl.json("get", "csr", "takeover")).status.certificate).toBeUndefined();
});

test("the API server refuses a kubelet that signs its own certificate", async () => {
  await startPods(kubectl, pod("talker", { nodeName: "w" }, ["sh", "-c", "echo hello; sleep 3600"]));
  expect(await kubectl.ok("logs", "talker")).toBe("hello");
  await lab.sh("w", "sed -i /^serverTLSBootstrap/d /var/lib/kubelet/config.yaml; systemctl restart kubelet");
  await expect.poll(async () => (await kubectl.attempt("logs", "talker")).stderr).toContain("x509");
  await keeladm.ok("apply", "--yes");
  await expect.poll(() => kubectl.ok("logs", "talker")).toBe("hello");
});

test("a policy of the user's takes the place of keeladm's, and its file is written again if it is lost", async () => {
  const policy =
    "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n  - {level: Request, resources: [{resources: [configmaps]}]}\n";
  writeFileSync(join(lab.folder, "audit.yaml"), policy);
  write({ audit: { policyFile: "./audit.yaml" } });
  await keeladm.ok("apply", "--yes");
  await kubectl.ok("create", "configmap", "note", "--from-literal=word=in-the-log");
  expect((await auditLog()).filter((line) => line.includes("in-the-log"))).toHaveLength(1);

  writeFileSync(join(lab.folder, "audit.yaml"), `\uFEFF# Ours\r\n${policy.replaceAll("\n", "\r\n")}`);
  await lab.sh("cp", "rm -r /etc/kubernetes/keeladm");
  expect((await keeladm.json("apply")).actions.map(({ kind }) => kind)).toEqual(["restore-files"]);
  expect((await lab.sh("cp", "ls /etc/kubernetes/keeladm")).replace(/-\w{8}\./g, ".")).toBe(
    "admission.yaml\naudit.yaml\noidc-ca.crt",
  );
});

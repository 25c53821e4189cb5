import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { keeladmWith, kubectlFor, succeeding } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { bareImage, packages, previousVersion as version, scratchFolder } from "./support/machine.ts";
import { mirrorFolder, pushKubernetes, serveMirror } from "./support/mirror.ts";
import { login, startRegistry } from "./support/registry.ts";
import { pod, readyNodes, startPods, taintsOf } from "./support/workloads.ts";

// Upstream's layout and protocols, on this machine's link to the hosts. The packaged etcd is of the line that 1.33 wants.
const lab = new Lab("upstream", version);
const env = { KEELADM_HOME: scratchFolder(), REGISTRY_PASSWORD: login.password };
const keeladm = keeladmWith(["-f", lab.file], { env });
let mirror, registry, kubectl;

const from = (address) => mirror.requests.filter((request) => request.from === address).map(({ url }) => url);

function write(workers, repository = "k8s") {
  const { host, caFile } = registry;
  const artifacts = {
    // Only the proxy knows this name.
    mirror: "http://files.invalid",
    proxy: { url: { fromEnv: "PROXY" } },
    imageRepository: `${host}/${repository}`,
    registries: [{ host, caFile, username: login.username, password: { fromEnv: "REGISTRY_PASSWORD" } }],
  };
  lab.write({ controlPlanes: ["cp"], workers, spec: { artifacts, kubernetes: { cloudProvider: "external" } } });
}

beforeAll(async () => {
  await lab.bootFrom(await bareImage("bookworm"), "cp", "w", "w2");
  const address = lab.onSegment(254);
  [mirror, registry] = [await serveMirror(await mirrorFolder(version), address), await startRegistry({ address })];
  await pushKubernetes(registry, "k8s", version);
  await registry.push(
    `docker-archive:${(await packages(version)).images}/busybox.tar`,
    "private/app:1",
    "--format=oci",
  );
  env.PROXY = `http://ops:proxy-secret@${mirror.host}`;
  for (const name of ["cp", "w", "w2"]) {
    await lab.sh(name, "echo 'deb [trusted=yes] http://apt.invalid/debian-12 ./' >/etc/apt/sources.list");
    await lab.sh(
      name,
      `echo 'export HTTP_PROXY=http://${mirror.host} HTTPS_PROXY=http://${mirror.host}' >/etc/profile.d/proxy.sh`,
    );
  }
});

afterAll(async () => {
  mirror?.stop();
  await registry?.stop();
  await lab.close();
});

test("an image that cannot be had is named, and nothing starts without it", async () => {
  write([], "mistyped");
  expect(await keeladm.attempt("apply")).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/it lacks \S+\/mistyped\/kube-apiserver.*answers 404/),
  });
  expect(await lab.sh("cp", "find /etc -path '*/manifests/*'")).toBe("");
});

test("a bare host gets its packages, the releases and the images through the proxy", async () => {
  write([]);
  const { stdout, stderr } = await keeladm.ok("apply", "--verbose");
  expect(stdout + stderr).not.toMatch(/proxy-secret|p@ss/);
  kubectl = await kubectlFor(keeladm);
  expect(await readyNodes(kubectl)).toEqual(["cp"]);
  expect(from(lab.onSegment(254))).toEqual(
    expect.arrayContaining([
      `http://files.invalid/dl.k8s.io/release/v${version}/bin/linux/amd64/kubelet`,
      registry.host,
    ]),
  );
  expect(from(lab.address("cp"))).toContainEqual(expect.stringMatching(/^http:\/\/apt\.invalid\/.*\.deb$/));
  expect(mirror.requests[0].login).toBe(`Basic ${btoa("ops:proxy-secret")}`);
});

test("a second host is served from the cache, and containerd is not restarted on the first", async () => {
  const containerd = () => lab.sh("cp", "systemctl show -P MainPID containerd");
  const before = await containerd();
  mirror.requests.length = 0;
  write(["w"]);
  await keeladm.ok("apply");
  expect(from(lab.onSegment(254))).toEqual([]);
  expect(await readyNodes(kubectl)).toEqual(["cp", "w"]);
  expect(await containerd()).toBe(before);
});

test("a host with curl downloads for itself through the proxy, and a new machine of the operator's gets only checksums", async () => {
  await lab.sh("w2", `export http_proxy=${env.PROXY}; apt-get -qq update; apt-get -qqy install curl`);
  mirror.requests.length = 0;
  write(["w", "w2"]);
  const fresh = keeladmWith(["-f", lab.file], { env: { ...env, KEELADM_HOME: scratchFolder() } });
  const { stdout, stderr } = await fresh.ok("apply", "--verbose");
  expect(stdout + stderr).not.toMatch(/proxy-secret|p@ss|downloading/);
  expect(from(lab.address("w2"))).toEqual(
    expect.arrayContaining([
      `http://files.invalid/dl.k8s.io/release/v${version}/bin/linux/amd64/kubelet`,
      registry.host,
    ]),
  );
  expect(from(lab.onSegment(254)).filter((url) => url.startsWith("http:") && !/sha256|SHASUMS/.test(url))).toEqual([]);
  expect(await readyNodes(kubectl)).toEqual(["cp", "w", "w2"]);
});

test("with an external cloud provider, nodes wait for it", async () => {
  const node = await kubectl.json("get", "node", "w");
  expect(taintsOf(node)).toMatchObject([{ key: "node.cloudprovider.kubernetes.io/uninitialized" }]);
});

test("a pod pulls a private image with the file's login and CA, and the nodes' own network bypasses the proxy", async () => {
  const app = pod("app", { nodeName: "w" });
  app.spec.containers[0].image = `${registry.host}/private/app:1`;
  await startPods(kubectl, app);
  expect(from(lab.address("w")).filter((url) => !url.startsWith("http://apt.invalid/"))).toEqual([]);
  const environment = await lab.sh("w", "tr '\\0' '\\n' </proc/$(systemctl show -P MainPID containerd)/environ");
  expect(environment).toContain(`HTTPS_PROXY=${env.PROXY}`);
  expect(environment).toMatch(new RegExp(`NO_PROXY=.*10.244.0.0/16,10.96.0.0/16,${lab.onSegment(0)}/24`));
});

test("destroy takes the logins off the hosts", async () => {
  await keeladm.ok("destroy", "--confirm", "lab");
  expect(await lab.sh("w", "find /etc/containerd /var/lib/kubelet -type f")).toBe("/etc/containerd/config.toml");
});

test("up takes upstream where it can be reached, and says so", async () => {
  await pushKubernetes(registry, "public", version);
  const local = keeladmWith(["--name", "from-upstream"], { env: { CURL_CA_BUNDLE: registry.caFile } });
  onTestFinished(() => local.ok("down"));
  const sources = ["--mirror", `http://${mirror.host}`, "--image-repository", `${registry.host}/public`];
  const { stdout, stderr } = await succeeding(local.launch(["up", "--kubernetes-version", version, ...sources]).done);
  expect(stderr).toContain("comes from upstream's releases and images");
  expect(stdout.match(/^\S+(?= +Ready )/gm)).toEqual(["control-1", "worker-1"]);
});

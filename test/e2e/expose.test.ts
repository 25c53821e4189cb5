import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { pathOf } from "../../src/clients/kube/objects.ts";
import { expose, exposer, unexpose } from "../../src/operations/expose.ts";
import { carryOut } from "../../src/resources/exposure/routes/carry-out.ts";
import { checkExposure } from "../../src/resources/exposure/routes/check.ts";
import { stepsToDeploy } from "../../src/resources/exposure/routes/deploy.ts";
import { exposureObjects } from "../../src/resources/exposure/routes/objects.ts";
import { allFinished } from "../../src/wait.ts";
import { expectedIstio, istioFlags } from "../expose/expected.ts";
import { gateway, gatewayApi, istio, istioObject, passthrough } from "../expose/model.ts";
import { freePorts, startBareApi } from "./support/bare-api.ts";
import { keeladmWith } from "./support/cli.ts";
import { whyNoCrds } from "./support/crds.ts";
import { never } from "./support/machine.ts";
import { addGateway, startTraefik } from "./support/traefik.ts";

const crdsMissing = whyNoCrds();

// Two API servers. The first also holds the routes to both, and the second has no CRDs.
const servers = {};
let edge, keeladm, options;

beforeEach(({ skip }) => skip(crdsMissing !== undefined, crdsMissing));
beforeAll(async () => {
  if (crdsMissing) return;
  const start = async (name, crds) => (servers[name] = await startBareApi({ names: [`*.${name}.example`], crds }));
  [edge] = await allFinished([start("a", ["istio.yaml", "gateway-api.yaml"]), start("b", [])]);
  options = { kubeconfig: edge.kubeconfig };
  keeladm = keeladmWith([], { env: { KUBECONFIG: edge.kubeconfig, HOME: edge.folder } });
  for (const name of ["tenant", "ingress", "istio-ingress", "edge", "a", "b"])
    await edge.client.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
});
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())));

const changes = ({ objects }) =>
  objects
    .filter(({ change }) => change !== "unchanged")
    .map(({ change, kind, namespace, name }) => `${change} ${kind} ${namespace}/${name}`);

async function istioObjects() {
  const plurals = ["v1alpha3/envoyfilters", "v1/destinationrules", "v1/gateways", "v1/virtualservices"];
  const lists = plurals.map((plural) => edge.client.list(`/apis/networking.istio.io/${plural}`, (item) => item));
  return (await Promise.all(lists)).flatMap(({ items }) => items);
}

test("where the kinds are missing, expose says what to install and unexpose succeeds", async () => {
  const there = { kubeconfig: servers.b.kubeconfig };
  await expect(expose(istio(), there)).rejects.toMatchObject({ hint: "Install Istio first." });
  await expect(expose(gatewayApi(), there)).rejects.toThrow("does not serve TLSRoute");
  const { stdout } = await keeladm.ok("unexpose", "--service=api", "-n", "a", "--kubeconfig", there.kubeconfig);
  expect(stdout).toBe("Nothing to remove for a/api.\n");
});

describe("Istio's objects", () => {
  test("are stored field for field, left alone, updated and deleted", async () => {
    await keeladm.ok("expose", ...istioFlags);
    const { metadata: tenant } = await edge.client.get("/api/v1/namespaces/tenant");
    for (const expected of expectedIstio(tenant.uid)) {
      const { metadata, ...stored } = await edge.client.get(pathOf(expected));
      const { name, namespace, labels, annotations, ownerReferences } = metadata;
      expect({ ...stored, metadata: { name, namespace, labels, annotations, ownerReferences } }).toEqual(expected);
    }

    const before = await istioObjects();
    expect(changes(await keeladm.json("expose", ...istioFlags))).toEqual([]);
    expect(await istioObjects()).toEqual(before);

    const moved = istio({ namespace: "tenant", proxyClusterIP: "2001:db8::7", namespaceUID: "given" });
    expect(changes(await expose(moved, options))).toEqual([
      "created EnvoyFilter istio-ingress/tenant",
      "updated Gateway tenant/api",
      "updated VirtualService tenant/api",
      "deleted EnvoyFilter ingress/proxy-protocol",
      "deleted Gateway ingress/proxy-protocol",
      "deleted VirtualService ingress/proxy-protocol-blackhole",
      "deleted EnvoyFilter ingress/tenant",
    ]);
    const specs = (objects) => objects.map(({ spec, metadata }) => [spec, metadata.ownerReferences]);
    expect(specs(await istioObjects())).toEqual(specs(exposureObjects(moved)));

    expect(changes(await keeladm.json("unexpose", ...istioFlags))).toHaveLength(4);
    expect(await istioObjects()).toEqual([]);
  });

  test("are not written at all if the last of them cannot be", async () => {
    const exposure = istio({ namespace: "absent", proxyClusterIP: "10.0.0.1", namespaceUID: "given" });
    await expect(expose(exposure, options)).rejects.toThrow('namespaces "absent" not found');
    expect(await istioObjects()).toEqual([]);
  });

  test("do not replace one that someone makes at the last moment", async () => {
    const theirs = istioObject("DestinationRule", "a/api", { host: "theirs" });
    const planThenRace = async () => {
      const steps = await stepsToDeploy(edge.client, [checkExposure(istio())], { signal: never, report: () => {} });
      await edge.client.apply(theirs);
      return steps;
    };
    await expect(carryOut(edge.client, planThenRace)).rejects.toMatchObject({ exitStatus: 4 });
    const warnings = [];
    await unexpose(istio(), { ...options, onProgress: ({ text }) => warnings.push(text) });
    expect(warnings).toEqual(["DestinationRule a/api stays, since keeladm did not write it"]);
    expect(await istioObjects()).toMatchObject([{ spec: theirs.spec }]);
    await edge.client.delete(pathOf(theirs));
  });

  test("follow an exposer's values, and its clean-up waits for finalizers", async () => {
    let values = istio({ proxyClusterIP: "10.0.0.1" });
    const steps = exposer(() => values, options);
    await steps.deploy();
    await steps.wait();
    values = { ...values, proxyClusterIP: "10.0.0.2" };
    expect(changes(await steps.deploy())).toEqual(["updated EnvoyFilter istio-ingress/a"]);

    const filter = pathOf(exposureObjects(values)[0]);
    await edge.client.patch(filter, { metadata: { finalizers: ["example.com/hold"] } });
    values = istio({ hosts: [] });
    expect(changes(await steps.destroy())).toHaveLength(4);
    await expect(steps.waitForCleanup({ timeoutSeconds: 0 })).rejects.toThrow("is held by example.com/hold");
    const waiting = steps.waitForCleanup();
    await edge.client.patch(filter, { metadata: { finalizers: null } });
    await waiting;
    expect(await istioObjects()).toEqual([]);
  });

  test("need no rights on Gateway API", async () => {
    const verbs = ["list", "create", "update", "delete"];
    const rbac = { apiVersion: "rbac.authorization.k8s.io/v1", metadata: { name: "istio" } };
    const rules = [{ apiGroups: ["networking.istio.io"], resources: ["*"], verbs }];
    await edge.client.apply({ ...rbac, kind: "ClusterRole", rules });
    const [roleRef, subject] = ["ClusterRole", "Group"].map((kind) => ({ kind, name: "istio" }));
    await edge.client.apply({ ...rbac, kind: "ClusterRoleBinding", roleRef, subjects: [subject] });
    const limited = { kubeconfig: edge.login("operator", "istio") };
    await expect.poll(() => unexpose(istio(), limited)).toEqual({ objects: [] });

    expect(changes(await expose(istio(), limited))).toHaveLength(3);
    await expect(unexpose({ service: "api", namespace: "a" }, limited)).rejects.toThrow("answered 403");
    expect(changes(await unexpose(istio(), { ...limited, dryRun: true }))).toHaveLength(3);
    expect(changes(await unexpose(istio(), limited))).toHaveLength(3);
  });
});

describe("a TLSRoute", () => {
  const routeTo = (name, more) => gatewayApi({ namespace: name, hosts: [`api.${name}.example`], ...more });
  let port, traefik;

  beforeAll(async () => {
    if (crdsMissing) return;
    [port] = await freePorts(1);
    await addGateway(edge, port);
    const objects = [
      gateway("edge/private", [passthrough("tls", { port })]),
      ...Object.entries(servers).flatMap(([namespace, server]) => serviceFor(namespace, server.port)),
    ];
    for (const object of objects) await edge.client.apply(object);
  });
  afterAll(() => traefik?.stop());

  /** Stock kubectl through Traefik, with one server's authority and the client certificate of the same or another. */
  function through(host, server, issuer = server) {
    const { certFile, keyFile } = issuer.authority.issue("visitor", "/O=system:masters/CN=visitor");
    const nothing = join(server.folder, "empty.kubeconfig");
    writeFileSync(nothing, "");
    return server.tryKubectl(
      `--kubeconfig=${nothing}`,
      `--server=https://127.0.0.1:${port}`,
      `--tls-server-name=${host}`,
      `--certificate-authority=${server.authority.certFile}`,
      "--request-timeout=10s",
      `--client-certificate=${certFile}`,
      `--client-key=${keyFile}`,
      "get",
      "--raw=/api/v1/namespaces/default",
    );
  }
  async function expectToReach(host, server) {
    const { metadata } = await server.client.get("/api/v1/namespaces/default");
    await expect.poll(async () => (await through(host, server)).stdout).toContain(metadata.uid);
  }
  const expectNoServerAt = (host, server) =>
    expect.poll(async () => (await through(host, server)).stderr).toMatch(/certificate is valid for \S+traefik/);

  test("that no controller takes up is reported", async () => {
    await expect(expose(routeTo("a"), { ...options, timeoutSeconds: 0 })).rejects.toThrow("no controller has answered");
  });

  test("for each of two servers takes its own clients through one port of Traefik", async () => {
    traefik = await startTraefik(edge, port);
    for (const name of ["a", "b"]) {
      const words = `--via gateway-api --service api -n ${name} --host api.${name}.example --gateway edge/main`;
      await Promise.race([keeladm.ok("expose", ...words.split(" "), "--timeout=3m"), traefik.ended]);
      await expectToReach(`api.${name}.example`, servers[name]);
    }
    expect((await through("api.b.example", servers.b, servers.a)).stderr).toContain("must be logged in");
    for (const name of ["a", "b"]) await expectNoServerAt(`unknown.${name}.example`, servers[name]);
    expect(changes(await expose(routeTo("a"), options))).toEqual([]);
  });

  test("moves to a new name, and the old one leads nowhere", async () => {
    expect(changes(await expose(routeTo("b", { hosts: ["new.b.example"] }), options))).toEqual([
      "updated TLSRoute b/api",
    ]);
    await expectToReach("new.b.example", servers.b);
    await expectNoServerAt("api.b.example", servers.b);
  });

  test("is refused to the second of two namespaces whose wildcards overlap, and the first still works", async () => {
    await expose(routeTo("a", { hosts: ["*.a.example"] }), options);
    await expect(expose(routeTo("b", { hosts: ["*.example"] }), options)).rejects.toMatchObject({
      exitStatus: 4,
      message: "TLSRoute a/api already holds *.a.example on that port, which overlaps *.example",
    });
    await expectToReach("any.a.example", servers.a);
    await expectToReach("new.b.example", servers.b);
  });

  test("that Traefik cannot serve fails with its reason", async () => {
    const route = routeTo("tenant", { gateway: "edge/private" });
    await expect(expose(route, options)).rejects.toThrow("was not accepted: NotAllowedByListeners");
    const steps = exposer(() => routeTo("tenant"), { ...options, timeoutSeconds: 0 });
    await steps.deploy();
    await expect.poll(() => steps.wait().catch(({ message }) => message)).toContain("BackendNotFound");
  });

  test("is withdrawn, and the other server stays", async () => {
    expect(changes(await unexpose({ service: "api", namespace: "b" }, options))).toEqual(["deleted TLSRoute b/api"]);
    await expectNoServerAt("new.b.example", servers.b);
    await expectToReach("any.a.example", servers.a);
  });

  test("is written at v1alpha2 where the cluster serves only that", async () => {
    await traefik?.stop();
    const crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tlsroutes.gateway.networking.k8s.io";
    await edge.client.update(crd, ({ spec }) => ({
      spec: { versions: spec.versions.map((version) => ({ ...version, served: version.name === "v1alpha2" })) },
    }));
    const at = (version) => `/apis/gateway.networking.k8s.io/${version}`;
    await expect.poll(async () => JSON.stringify(await edge.client.get(at("v1")))).not.toContain("tlsroutes");
    await expect.poll(() => edge.client.get(at("v1alpha2"))).toBeDefined();
    await exposer(() => routeTo("b"), options).deploy();
    const { metadata } = await edge.client.get(`${at("v1alpha2")}/namespaces/b/tlsroutes/api`);
    expect(metadata.managedFields).toMatchObject([{ apiVersion: "gateway.networking.k8s.io/v1alpha2" }]);
  });
});

function serviceFor(namespace, port) {
  return [
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { namespace, name: "api" },
      spec: { ports: [{ name: "https", port: 443 }] },
    },
    {
      apiVersion: "discovery.k8s.io/v1",
      kind: "EndpointSlice",
      metadata: { namespace, name: "api", labels: { "kubernetes.io/service-name": "api" } },
      // An IPv4 slice may not hold a loopback address. Traefik dials whatever text it finds.
      addressType: "FQDN",
      endpoints: [{ addresses: ["127.0.0.1"], conditions: { ready: true } }],
      ports: [{ name: "https", port }],
    },
  ];
}

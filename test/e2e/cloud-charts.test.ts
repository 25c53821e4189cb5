import { join, parse } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { renderChart } from "../../src/resources/addons/helm.ts";
import { imagesIn } from "../../src/resources/addons/images.ts";
import { parseManifests } from "../../src/resources/addons/read-manifests.ts";
import { readAddons } from "../../src/resources/addons/wanted.ts";
import { readCloudConfig, writeCloudConfig } from "../../src/resources/openstack/cloud-config.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { cloudFile } from "../spec/files.ts";
import { addonRuns } from "./support/addon-runs.ts";
import { startBareApi } from "./support/bare-api.ts";
import { useHelm } from "./support/charts.ts";
import { never, version } from "./support/machine.ts";
import { pod } from "./support/workloads.ts";

// The tests reach no network, so the charts are brought to them: `helm pull --untar` each in CLOUD_CHARTS.
const charts = process.env.CLOUD_CHARTS;
const [controller, csi] = ["openstack-cloud-controller-manager", "openstack-cinder-csi"];
let api, runs, cluster;

beforeAll(async () => {
  await useHelm();
  api = await startBareApi({ names: ["kubernetes"], flags: ["--allow-privileged"] });
  const { cert, key } = api.authority.issue("helm", "/O=system:masters/CN=helm");
  const [cloudController, cinder] = [controller, csi].map((name) => ({ chart: join(charts ?? "", name) }));
  cluster = parseCluster(cloudFile({ openstack: { cloudController, cinder } }));
  const helmCredentials = { ca: api.authority.cert, cert, key };
  runs = await addonRuns({ ...api, helmCredentials }, { cluster, uid: "0123abcd-ef" });
});

afterAll(() => api?.stop());

const get = async (object) => JSON.parse(await api.kubectl("get", "-n=kube-system", object, "-o=json"));

test("new settings restart the cloud's pods and no others, and an edit of the Secret is seen", async () => {
  await api.client.apply({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name: "default", namespace: "kube-system" },
  });
  for (const release of [controller, csi, "other"])
    await api.client.apply({
      ...pod(release),
      metadata: { name: release, namespace: "kube-system", labels: { release } },
    });
  const [credential, files] = [{ id: "a", secret: "s", userId: "u" }, { "cloud.conf": "[global]\n" }];
  await writeCloudConfig(api.client, credential, { ...files, "ca.crt": "a CA" });
  await writeCloudConfig(api.client, credential, files);
  expect(await api.kubectl("get", "-n=kube-system", "pods", "-o=name")).toMatch(/^pod\/other\s*$/);
  expect(Object.keys((await get("secret/keeladm-cloud-config")).data)).toEqual(["cloud.conf", "credential.json"]);
  const config = await readCloudConfig(api.client);
  expect([config.credential, config.serves(files)]).toEqual([credential, true]);
  await api.kubectl("patch", "-n=kube-system", "secret/keeladm-cloud-config", '-p={"stringData":{"cloud.conf":"x"}}');
  expect((await readCloudConfig(api.client)).serves(files)).toBe(false);
});

describe.skipIf(!charts)("with the makers' own charts in CLOUD_CHARTS, on a real API server", () => {
  test("both are installed, and then nothing is left to do", async () => {
    await runs.apply(await readAddons(cluster));
    expect(await runs.plan(await readAddons(cluster))).toMatchObject({ actions: [], warnings: [] });
  });

  const podOf = async (object) => (await get(object)).spec.template;
  const variable = ({ env = [] }, wanted) => env.find(({ name }) => name === wanted)?.value;
  const controllers = [
    [`daemonset/${controller}`, controller],
    [`deployment/${csi}-controllerplugin`, csi],
  ];

  test.each([...controllers, [`daemonset/${csi}-nodeplugin`, csi]])(
    "%s finds cloud.conf and the cloud's CA in keeladm's Secret",
    async (object, release) => {
      const { metadata, spec } = await podOf(object);
      expect(metadata.labels.release).toBe(release);
      const reader = spec.containers.find((container) => variable(container, "CLOUD_CONFIG"));
      const { dir, base } = parse(variable(reader, "CLOUD_CONFIG"));
      expect(base).toBe("cloud.conf");
      for (const folder of [dir, "/etc/config"]) {
        const mount = reader.volumeMounts.find(({ mountPath }) => mountPath === folder);
        expect(spec.volumes.find(({ name }) => name === mount.name).secret.secretName).toBe("keeladm-cloud-config");
      }
    },
  );

  test.each(controllers)("%s has the cluster's id, and nothing of its host", async (object) => {
    const { spec } = await podOf(object);
    expect(spec.containers.map((each) => variable(each, "CLUSTER_NAME"))).toContain("keeladm-prod-0123abcd");
    expect(spec.volumes.filter(({ hostPath }) => hostPath)).toEqual([]);
  });

  test("a claim that names no class gets one that waits for its pod", async () => {
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    const path = "/api/v1/namespaces/default/persistentvolumeclaims";
    const claim = await api.client.send({ method: "POST", path, body: { metadata: { name: "data" }, spec } });
    expect(claim.spec.storageClassName).toBe("cinder");
    expect((await get("storageclasses")).items).toMatchObject([{ volumeBindingMode: "WaitForFirstConsumer" }]);
  });

  test("a bundle finds their images", async () => {
    const images = [];
    for (const { name, helm } of await readAddons(cluster)) {
      const rendered = await renderChart({ kubeconfig: "", signal: never }, name, helm, version);
      images.push(...imagesIn([...parseManifests(rendered, name)]));
    }
    expect(images.join()).toMatch(
      /provider-os\/openstack-cloud-controller-manager:v1.*provider-os\/cinder-csi-plugin:v1/,
    );
  });
});

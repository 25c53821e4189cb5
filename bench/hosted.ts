// keeladm's side of the contest `hosted`.
import { once } from "node:events";
import { get } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { startHosting } from "../test/e2e/support/hosting.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { seconds } from "./measure.ts";

/** Asks by the cluster's name, through the gateway, as a user would. Five minutes at most. */
async function awaitReadyApi(gateway, servername, signal) {
  for (let turn = 0; turn < 3000; turn++, await sleep(100, undefined, { signal })) {
    const asking = get({ ...gateway, servername, path: "/readyz", rejectUnauthorized: false, agent: false });
    const [response] = await once(asking, "response").catch(() => []);
    if (response?.resume().statusCode === 200) return;
  }
  throw new Error("the API did not become ready");
}

/** Each container's working set, as the kubelet counts it. */
async function memoryOf({ kubectl }, namespace) {
  const { pods } = JSON.parse(await kubectl.ok("get", "--raw=/api/v1/nodes/worker-1/proxy/stats/summary"));
  const containers = pods.filter(({ podRef }) => podRef.namespace === namespace).flatMap((pod) => pod.containers);
  return Object.fromEntries(containers.map(({ name, memory }) => [name, Math.round(memory.workingSetBytes / 2 ** 20)]));
}

/** The hosting cluster has its gateway and its images, and has come to rest, before the clock starts. */
export async function createHosted(trace) {
  const [dev, lab, failed] = [await startHosting(), new Lab("bench"), new AbortController()];
  try {
    lab.write({ control: dev.hosted(), spec: { artifacts: { from: "packages" }, api: dev.api("lab") } });
    await dev.prepare(lab.file);
    await sleep(15_000);
    const [ready, applied] = await Promise.all([
      seconds(() => awaitReadyApi(dev.gateway, "lab.example", failed.signal)),
      seconds(() => lab.keeladm.ok("apply", "--yes", ...trace)),
    ]);
    await sleep(60_000);
    return { ready, applied, idleMiB: await memoryOf(dev, "lab") };
  } finally {
    failed.abort();
    await dev.keeladm.ok("down");
  }
}

import { execFileSync } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, vi } from "vitest";
import { observeMachines } from "../../src/engine/observe.ts";
import { reconcile } from "../../src/engine/reconcile.ts";
import { combined } from "../../src/providers/machine.ts";
import { OpenStackMachines } from "../../src/providers/openstack/machines.ts";
import { Project } from "../../src/providers/openstack/project.ts";
import { machines as machineResource } from "../../src/resources/machine/machines.ts";
import { withProject } from "../../src/resources/openstack/project.ts";
import { destroyWorkflow } from "../../src/resources/workflows.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { guestsOf } from "./guests.ts";
import { authAt, openProject } from "./project.ts";

const never = new AbortController().signal;

export const byName = (a, b) => a.localeCompare(b);

/** For `fileOf`: a file that names no network. */
export const emptyProject = { network: undefined };

/** A user with a key and a clouds.yaml, who runs the part of `apply` and `destroy` that needs no Kubernetes. */
export function cloudUser(authUrl) {
  const folder = mkdtempSync(join(tmpdir(), "keeladm-"));
  const user = {
    folder,
    project: undefined,
    guests: undefined,
    signIn,
    fileOf,
    open,
    machinesOf,
    plan,
    apply,
    destroy,
  };

  function signIn(auth = authAt(authUrl())) {
    writeFileSync(join(folder, "clouds.yaml"), JSON.stringify({ clouds: { test: { auth } } }));
  }

  beforeAll(async () => {
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(folder, "key")]);
    signIn();
    vi.stubEnv("OS_CLIENT_CONFIG_FILE", join(folder, "clouds.yaml"));
    user.project = await openProject(authUrl());
    user.guests = guestsOf(user.project);
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  /** `workerPool` is merged into that pool, and `worker` into its settings for the cloud. */
  function fileOf({ name = "prod", controlPlanes = 1, workers = 1, spec = {}, workerPool, worker, ...settings } = {}) {
    const openstack = (count) => ({
      cloud: "test",
      count,
      flavor: "small",
      image: "debian",
      network: "private",
      ...settings,
    });
    const pools = [
      { name: "control", role: "control-plane", openstack: openstack(controlPlanes) },
      { name: "worker", role: "worker", openstack: { ...openstack(workers), ...worker }, ...workerPool },
    ];
    const ssh = { identityFile: join(folder, "key"), configFile: "/dev/null" };
    return JSON.stringify({
      apiVersion: "keeladm/v1",
      kind: "Cluster",
      metadata: { name },
      spec: { kubernetes: { version: "1.34.3" }, ssh, pools, ...spec },
    });
  }

  /** What one run holds. */
  function open(settings, signal = never) {
    const cluster = parseCluster(fileOf(settings));
    const project = new Project(cluster, signal);
    const own = new OpenStackMachines(project, user.guests.connect);
    return { cluster, project, machines: combined(["control", "worker"], [own]) };
  }

  function machinesOf(settings) {
    return open(settings).machines;
  }

  function run({ cluster, project, machines }, workflow, { signal = never, ...options }) {
    const driver = {
      signal,
      concurrency: 32,
      emit() {},
      requireLock() {},
      observe: () => observeMachines({ cluster, machines }),
      context: () => ({ signal, project, machines }),
    };
    return reconcile(driver, workflow, { confirm: () => true, ...options });
  }

  const workflowOf = (uid = "a-uid") => ({ resources: withProject(machineResource(uid), uid) });

  async function plan(settings) {
    return (await run(open(settings), workflowOf(), { dryRun: true })).actions.map(({ kind, node }) => node ?? kind);
  }

  /** It prunes too. Returns the machines that it worked on, and the kinds of its other changes. */
  async function apply(settings, signal, uid) {
    const opened = open(settings, signal);
    const { actions } = await run(opened, workflowOf(uid), { signal });
    const surplus = (await opened.machines.list()).flatMap(({ surplus: goes, name }) => (goes ? name : []));
    for (const name of surplus) await opened.machines.delete(name);
    return [...new Set(actions.map(({ kind, node }) => node ?? kind)), ...surplus];
  }

  function destroy(settings, { signal, deleteVolumes, dryRun } = {}) {
    return run(open(settings, signal), destroyWorkflow(deleteVolumes), { signal, dryRun });
  }
  return user;
}

/**
 * Stops `work` as the cloud answers its call number `point`, before it reads that. Returns whether it got so far, once
 * the cloud has carried out the other calls that were under way. With `changesOnly`, reading is not counted.
 */
export async function stopAt(point, work, settled, changesOnly = false) {
  const kill = new AbortController();
  let count = 0;
  const onAnswer = ({ request }) => !(changesOnly && request.method === "GET") && ++count === point && kill.abort();
  subscribe("http.client.response.finish", onAnswer);
  await work(kill.signal)
    .catch((error) => (kill.signal.aborted ? undefined : Promise.reject(error)))
    .finally(() => unsubscribe("http.client.response.finish", onAnswer));
  await settled();
  return kill.signal.aborted;
}

/** Destroys the cluster after each test, and checks that. Returns a function that counts what has been added, by kind. */
export function leavesProjectAsItWas(user) {
  let before;
  beforeAll(async () => {
    before = await user.project.holdings();
  });
  afterEach(async () => {
    user.signIn();
    await user.destroy();
    expect(await user.project.holdings()).toEqual(before);
  });
  return async () => {
    const now = await user.project.holdings();
    const counts = Object.entries(before).map(([key, { length }]) => [key, now[key].length - length]);
    return Object.fromEntries(counts.filter(([, count]) => count !== 0));
  };
}

import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { containerd2Layer, nodeRoot } from "./support/containerd.ts";
import { Lab } from "./support/lab.ts";
import { scratchFolder } from "./support/machine.ts";
import { containerdPrograms, publishContainerd, publishRelease, serveContainerd2 } from "./support/runtime-upgrade.ts";
import { fetchAcrossNodes, image, readyNodes } from "./support/workloads.ts";

// Both hosts come with Debian's containerd 1.7.
const lab = new Lab("runtime-upgrade");
const { keeladm } = lab;
const names = ["cp", "w"];
let mirror, kubectl, old, before;

const write = ({ control, worker }) =>
  lab.write({
    controlPlanes: ["cp"],
    workers: ["w"],
    spec: { artifacts: mirror.spec.artifacts, timeouts: { component: "60s" } },
    control: { runtime: { version: control } },
    worker: { runtime: { version: worker } },
  });

const running = async (name) =>
  /\d+\.\d+\.\d+/.exec(await lab.sh(name, "/proc/$(systemctl show -P MainPID containerd)/exe --version"))[0];
const ownState = (name) =>
  lab.sh(
    name,
    "command -v containerd containerd-shim-runc-v2 ctr; systemctl show -P DropInPaths containerd; readlink /proc/$(systemctl show -P MainPID containerd)/exe",
  );
const stayers = () => Promise.all(names.map((name) => lab.sh(name, "pgrep -fx 'sleep 7777'")));

const labels = { app: "stayer" };
const stayer = {
  apiVersion: "apps/v1",
  kind: "DaemonSet",
  metadata: { name: "stayer" },
  spec: {
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        tolerations: [{ operator: "Exists" }],
        terminationGracePeriodSeconds: 1,
        containers: [{ name: "main", image, command: ["sleep", "7777"] }],
      },
    },
  },
};

beforeAll(async () => {
  mirror = await serveContainerd2();
  old = await publishContainerd(mirror.folder, await nodeRoot());
  await lab.boot(...names);
  before = await ownState("w");
  write({});
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  await kubectl.apply(stayer);
  await kubectl.ok("rollout", "status", "daemonset/stayer", "--timeout=120s");
});

afterAll(async () => {
  mirror?.stop();
  await lab.close();
});

test("a containerd that answers and can start no pod is taken back, and the pods that ran still do", async () => {
  // The real daemon of the new version, under the next number, with a shim that fails.
  const [folder, broken] = [scratchFolder(), mirror.version.replace(/\d+$/, "99")];
  mkdirSync(join(folder, "bin"));
  cpSync(join(await containerd2Layer(), "usr/bin"), join(folder, "bin"), { recursive: true });
  cpSync(join(folder, "bin/containerd"), join(folder, "bin/containerd-real"));
  const tells = `[[ $1 != -v && $1 != --version ]] || exec echo "containerd v${broken}"`;
  writeFileSync(join(folder, "bin/containerd"), `#!/bin/bash\n${tells}\nexec "$0-real" "$@"\n`);
  writeFileSync(
    join(folder, "bin/containerd-shim-runc-v2"),
    `#!/bin/bash\n${tells}\necho "this shim is broken" >&2; exit 1\n`,
  );
  await publishRelease(
    mirror.folder,
    "containerd",
    ["-C", folder, ...containerdPrograms, "bin/containerd-real"],
    broken,
  );

  const pids = await stayers();
  write({ worker: broken });
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/no new pod started.*this shim is broken.*Its old programs are back and running/s),
  });
  expect(await ownState("w")).toBe(before);
  expect(await stayers()).toEqual(pids);
  write({});
  expect((await keeladm.json("apply")).actions.map(({ kind }) => kind)).toEqual(["uncordon-node"]);
});

test("containerd goes from 1.7 to 2 under running pods, in a run that is killed on the way", async () => {
  const pids = await stayers();
  write({ control: mirror.version, worker: mirror.version });
  expect((await keeladm.ok("plan")).stdout).toContain(
    `containerd: ${old} → ${mirror.version}\n    restarts containerd`,
  );
  const first = keeladm.launch(["apply", "--yes"]);
  await expect
    .poll(() => lab.sh("cp", "command -v ctr"), { interval: 100, timeout: 120_000 })
    .toBe("/usr/local/bin/ctr");
  first.child.kill("SIGKILL");
  await first.done;

  const { actions } = await keeladm.json("apply", "--yes");
  expect(actions[0]).toMatchObject({
    kind: "upgrade-runtime",
    node: "cp",
    summary: expect.stringContaining("cut short"),
  });
  expect(await Promise.all(names.map(running))).toEqual([mirror.version, mirror.version]);
  expect(await stayers()).toEqual(pids);
  expect(await readyNodes(kubectl)).toEqual(names);
  expect(await kubectl.ok("get", "nodes")).not.toContain("SchedulingDisabled");
  expect(await kubectl.ok("exec", "daemonset/stayer", "--", "echo", "reached")).toContain("reached");
  expect((await fetchAcrossNodes(kubectl, "w", "cp")).page).toBe("hello");
  await keeladm.ok("plan", "--check");
});

test("it goes back only when asked, and the pods of the newer shim then start again", async () => {
  write({});
  await keeladm.ok("plan", "--check");
  await kubectl.ok("delete", "pod", "--selector=app=stayer", "--field-selector=spec.nodeName=w");
  await kubectl.ok("rollout", "status", "daemonset/stayer", "--timeout=120s");
  const [, pid] = await stayers();
  write({ worker: old });
  await keeladm.ok("apply", "--yes", "--delete-unmanaged-pods");
  expect(await running("w")).toBe(old);
  await expect.poll(async () => (await stayers())[1], { timeout: 90_000 }).toMatch(new RegExp(`^(?!${pid}$)\\d+$`));
  await keeladm.ok("plan", "--check");
});

test("destroy gives each host its own containerd back", async () => {
  await keeladm.ok("destroy", "--confirm", "lab");
  expect(await Promise.all(names.map(ownState))).toEqual([before, before]);
});

import assert from "node:assert/strict";
import { KeeladmError } from "../../src/errors.ts";
import { folderOf, stagedNameOf } from "../../src/resources/software/runtime-parts/places.ts";
import { changesLine, containerdAmong } from "../../src/resources/software/runtime-parts/wanted.ts";

/** The facts of a server that has a container runtime which suits Kubernetes. */
export const readyRuntime = () => ({
  unitFiles: ["containerd.service", "kubelet.service"],
  containerdVersion: "2.3.4",
  containerd: {
    paths: ["/etc/containerd/config.toml"],
    isOwn: false,
    servesKubernetes: true,
    cgroupDriver: "systemd",
    cniFolder: "/opt/cni/bin",
    readsRegistries: true,
    hasOwnRegistries: false,
    values: {},
  },
  writtenSettings: [],
  containerdRestartDue: false,
  cniFolders: ["/opt/cni/bin"],
  cgroupV1: false,
  runsResolved: true,
  kubeletUnit: { foreignPath: undefined, overrides: [], flags: {} },
  packagedPrograms: [],
  ownParts: [],
  interruptedParts: [],
});

/** As on a bare server that keeladm gave these releases. */
export function installRuntime(host, releases) {
  const kept = host.ownParts.filter(({ part }) => !(part in releases));
  const installed = Object.entries(releases).map(([part, release]) => ({
    part,
    release,
    folder: folderOf(part, "/opt/cni/bin"),
  }));
  Object.assign(host, {
    ownParts: [...kept, ...installed],
    containerdVersion: releases.containerd ?? host.containerdVersion,
  });
}

export const runtimeEffects = {
  *"stage-runtime"({ host }, { parts }) {
    for (const part of parts) {
      host.stagedVersions = [...host.stagedVersions, stagedNameOf(part)];
      yield;
    }
  },
  *"upgrade-runtime"({ world, name, host }, { parts, hasJoined }) {
    const [staged, containerd] = [parts.map(stagedNameOf), containerdAmong(parts)];
    assert(
      staged.every((each) => host.stagedVersions.includes(each)),
      "its programs are not staged",
    );
    if (containerd && hasJoined && changesLine(containerd) && world.nodes.size > 1)
      assert(world.nodes.get(name).unschedulable, "it has not been drained");
    if (host.updateFails) throw new KeeladmError("its old programs are back");
    host.interruptedParts = parts;
    yield;
    // Half of its programs are new, so no receipt fits.
    host.ownParts = host.ownParts.filter((own) => !parts.some(({ part }) => part === own.part));
    yield;
    installRuntime(host, Object.fromEntries(parts.map(({ part, to }) => [part, to])));
    if (containerd) {
      const others = host.activeUnits.filter((unit) => unit !== "containerd.service");
      // With one or two members, etcd pauses for any restart.
      if (world.voters.length > 2) host.activeUnits = others;
      yield;
      host.activeUnits = [...others, "containerd.service"];
    }
    yield;
    host.interruptedParts = [];
    host.stagedVersions = host.stagedVersions.filter((each) => !staged.includes(each));
  },
};

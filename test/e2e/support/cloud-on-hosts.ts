import pLimit from "p-limit";
import { startFakeCloud } from "../../openstack/fake/cloud.ts";
import { cloudBase, cloudImage } from "./cloud-init.ts";
import { serveMirror } from "./mirror.ts";

/** A cloud whose servers are the lab's hosts of these names. They take their packages from the mirror of `files`. */
export async function startCloudOn(lab, names, files, onBoot = (_name, _userData) => {}) {
  // A port needs its address before its server boots.
  await lab.bootFrom(await cloudBase(), ...names);
  await lab.powerOff(...names);
  const mirror = await serveMirror(files, lab.onSegment(254));
  const sources = { "etc/apt/sources.list": `deb [trusted=yes] http://${mirror.host}/debian-12 ./\n` };
  const inTurn = pLimit(1);
  const cloud = await startFakeCloud({
    addressFor: (name) => (names.includes(name) ? lab.address(name) : undefined),
    // Nothing translates addresses here. A server's floating IP is its own address, and a balancer's this machine's.
    floatingAddressFor: (name) => (names.includes(name) ? lab.address(name) : lab.onSegment(254)),
    boot(name, userData) {
      onBoot(name, userData);
      return inTurn(async () => lab.reinstall(name, await cloudImage(name, userData, sources)));
    },
    erase: (name) => inTurn(() => lab.powerOff(name)),
  });
  return { cloud, mirror };
}

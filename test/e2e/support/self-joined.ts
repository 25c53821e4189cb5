import { cloudBase, cloudImage } from "./cloud-init.ts";
import { packages, version } from "./machine.ts";
import { mirrorFolder, serveMirror } from "./mirror.ts";
import { startRegistry } from "./registry.ts";

/** Boots the lab's first host, and serves on its segment all that a bare machine fetches to join by itself. */
export async function serveSelfJoining(lab, firstHost) {
  await cloudBase();
  const [files, { images, names }] = [await mirrorFolder(version), await packages()];
  await lab.boot(firstHost);
  const address = lab.onSegment(254);
  const [mirror, registry] = await Promise.all([serveMirror(files, address), startRegistry({ address, auth: "none" })]);
  const tags = { "kube-proxy": `v${version}`, pause: "3.10.1", coredns: names.corednsTag, busybox: "1" };
  for (const [name, tag] of Object.entries(tags))
    await registry.push(`docker-archive:${images}/${name.replace("pause", "catatonit")}.tar`, `${name}:${tag}`);
  const registries = [{ host: "images.invalid", url: `https://${registry.host}`, caFile: registry.caFile }];
  return {
    pool: { name: "burst", role: "worker", selfJoin: {} },
    artifacts: { from: "packages", mirror: `http://${mirror.host}`, registries },
    async boot(name) {
      const sources = { "etc/apt/sources.list": `deb [trusted=yes] http://${mirror.host}/debian-12 ./\n` };
      const { stdout: userData } = await lab.keeladm.ok("user-data", "--pool", "burst");
      await lab.bootFrom(await cloudImage(name, userData, sources), name);
    },
    async stop() {
      mirror.stop();
      await registry.stop();
    },
  };
}

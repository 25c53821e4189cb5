// A token gets no second certificate under a node's name. So one that a failed join has got is kept for the next try.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { installKubeletCertificate } from "../../resources/pki/certificates.ts";

const keepCertificate = onHost("keep-certificate", async (host) =>
  writeFiles(host, [{ path: nodePaths.earlierCertificate, content: await readFile(kubeadmPaths.kubeletCertificate) }]),
);

/** It comes before the node is cleared. */
export const earlierCertificate: Resource = {
  name: "self-join",
  diff: ({ listed }) => ({
    changes: listed
      .filter(
        ({ membership, facts }) =>
          membership === "broken" && facts?.certificates.some(({ kind }) => kind === "kubelet"),
      )
      .map((node) => keepCertificate(node, undefined, { reason: "an earlier join has got one", once: true })),
  }),
};

export async function putEarlierCertificateBack(host: Host): Promise<void> {
  if (existsSync(nodePaths.earlierCertificate))
    await installKubeletCertificate(host, await readFile(nodePaths.earlierCertificate, "utf8"));
}

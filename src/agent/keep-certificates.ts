import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { script, type Host } from "../clients/host/host.ts";
import { tryLock } from "../clients/host/lock.ts";
import { run } from "../clients/host/run.ts";
import { using } from "../clients/http.ts";
import { KubeClient } from "../clients/kube/client.ts";
import { withLease } from "../clients/kube/lease.ts";
import { KeeladmError, messageOf } from "../errors.ts";
import {
  firstExpiry,
  listCertificatesScript,
  parseCertificates,
  renewalTime,
  type CertificateFile,
} from "../node/certificate-files.ts";
import { nodePaths } from "../node/paths.ts";
import { authorityKeys, issueCertificates, restartForCertificates } from "../resources/pki/renew-certificates.ts";
import { adminCredentials, throughBalancer } from "./api.ts";
import { withoutRepeats, type Log } from "./log.ts";
import { readNodeRecord } from "./own-files.ts";

const checkSeconds = 30;
const retrySeconds = 5;
/** How long one control plane may keep the others from renewing. */
const leaseSeconds = 600;

/** On a control plane, renews its certificates in good time. Runs until `signal` ends it. */
export async function keepCertificates(host: Host, signal: AbortSignal, log: Log): Promise<void> {
  const complain = withoutRepeats(log);
  for (let seconds = checkSeconds; ;) {
    await sleep(seconds * 1000, undefined, { signal });
    try {
      await renewIfDue(host, signal, log);
      seconds = checkSeconds;
    } catch (error) {
      complain(`cannot renew the certificates yet: ${messageOf(error)}`);
      seconds = retrySeconds;
    }
  }
}

/** The node's address and its certificates, if it is a control plane whose certificates should be renewed now. */
async function dueRenewal(host: Host): Promise<{ address: string; certificates: CertificateFile[] } | undefined> {
  const record = await readNodeRecord();
  if (!record?.controlPlane || existsSync(nodePaths.previous) || !authorityKeys.every(existsSync)) return undefined;
  const certificates = parseCertificates(await run(host, script(listCertificatesScript)));
  const isDue = Date.now() >= renewalTime(certificates, record.controlPlane) || existsSync(nodePaths.restartDue);
  return isDue ? { address: record.address, certificates } : undefined;
}

async function renewIfDue(host: Host, signal: AbortSignal, log: Log): Promise<void> {
  if (!(await dueRenewal(host))) return;

  // The lock keeps an operator's run apart from this, and the lease keeps the other control planes' agents apart.
  const lock = await tryLock(host, {
    path: nodePaths.operatorLock,
    holder: "the agent, which is renewing certificates",
    waitSeconds: 0,
  });
  if ("heldBy" in lock) throw new KeeladmError(`the cluster is locked by ${lock.heldBy}`);
  try {
    // Whoever held the lock a moment ago may have been renewing them.
    const due = await dueRenewal(host);
    if (!due) return;
    const renew = async (): Promise<void> => {
      log("renewing the control plane's certificates");
      await issueCertificates(host);
      await restartForCertificates(host, { seconds: leaseSeconds, signal });
      log("renewed the control plane's certificates");
    };
    // With expired certificates this server serves nothing that a restart could disturb, and could take no lease.
    if (Date.now() > firstExpiry(due.certificates, "control-plane")) await renew();
    else {
      const credentials = await adminCredentials();
      const lease = { name: "keeladm-certificate-renewal", holder: due.address, seconds: leaseSeconds };
      await using(throughBalancer(credentials), (http) =>
        withLease(new KubeClient(http, { seconds: 30, signal }), lease, renew),
      );
    }
  } finally {
    await lock.release();
  }
}

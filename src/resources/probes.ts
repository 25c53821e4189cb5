import type { Probe } from "../node/probes.ts";
import { senderProbe } from "./backups/report.ts";
import { balancerProbe } from "./balancer/resource.ts";
import { snapshotsProbe } from "./etcd/snapshot-list.ts";
import { edgeProbe } from "./exposure/edge.ts";
import { filesProbe } from "./files/resource.ts";
import { osProbe } from "./os/facts.ts";
import { pkiProbe } from "./pki/certificates.ts";
import { revocationsProbe } from "./pki/revocations.ts";
import { encryptionProbe } from "./pki/secrets-encryption.ts";
import { restoreProbe } from "./recovery/in-place.ts";
import { rotationsProbe } from "./rotation/progress.ts";
import { tokensProbe } from "./rotation/renew-tokens.ts";
import { servicesProbe } from "./services/resource.ts";
import { runtimeProbe } from "./software/facts.ts";
import { runningProbe } from "./software/running.ts";

/** Every resource's part of the one command that reads a host. */
export const hostProbes: readonly Probe[] = [
  osProbe,
  runtimeProbe,
  runningProbe,
  filesProbe,
  balancerProbe,
  servicesProbe,
  snapshotsProbe,
  senderProbe,
  restoreProbe,
  pkiProbe,
  encryptionProbe,
  revocationsProbe,
  rotationsProbe,
  tokensProbe,
  edgeProbe,
];

import type { Manifest } from "../../../clients/kube/objects.ts";
import { tunnelPort } from "../../../kubeadm/hosted/gateway.ts";
import { ports } from "../../../kubeadm/paths.ts";
import { labelsOf, nameIn, objectIn, type Place } from "../../../state/hosted/place.ts";
import { servicePort } from "../../exposure/routes/exposure.ts";
import type { HostedState } from "../hosted-state.ts";
import { selectorOf } from "./pod.ts";

export const tunnelService = (place: Place): string => nameIn(place, "tunnel");

/** The Services that the gateway leads to, and the rules by which nothing else gets in from outside the control plane. */
export function networkObjects({ place, expose }: HostedState): Manifest[] {
  const service = (name: string, targetPort: number): Manifest =>
    objectIn(place, "Service", name, {
      spec: { selector: labelsOf(place, "api"), ports: [{ name: "tls", port: servicePort, targetPort }] },
    });
  const policy = (name: string, podSelector: object, rule: object): Manifest =>
    objectIn(place, "NetworkPolicy", nameIn(place, name), {
      spec: { podSelector, policyTypes: ["Ingress"], ingress: [rule] },
    });
  const own = { matchLabels: labelsOf(place) };
  return [
    policy("own", own, { from: [{ podSelector: own }] }),
    policy("api", selectorOf(place, "api"), { ports: [{ port: ports.api }, { port: tunnelPort }] }),
    service(expose.service, ports.api),
    service(tunnelService(place), tunnelPort),
  ];
}

import { networkingOf } from "../../../kubeadm/cluster-configuration.ts";
import { goSeconds, kubeadmDefaults } from "../../../kubeadm/differences.ts";
import { tunnelNameOf } from "../../../kubeadm/hosted/gateway.ts";
import { addressAt } from "../../../spec/cidr.ts";
import { mostReplicas } from "../../../spec/hosted.ts";
import { addressOf, memberNames } from "../../../state/hosted/place.ts";
import type { HostedState } from "../hosted-state.ts";
import type { Recipe } from "./derive.ts";

const administrators = ["kubeadm:cluster-admins"];

const algorithmOf = ({ configuration }: HostedState): string =>
  (configuration.encryptionAlgorithm ?? kubeadmDefaults.encryptionAlgorithm) as string;

export const secondsOf = (
  { configuration }: HostedState,
  key: "certificateValidityPeriod" | "caCertificateValidityPeriod",
): number => goSeconds((configuration[key] ?? kubeadmDefaults[key]) as string);

/** The certificates that kubeadm makes on a host, under the same names. */
export function recipeOf(state: HostedState): Recipe {
  const { configuration, place, gateway, expose } = state;
  const { serviceSubnet, dnsDomain } = networkingOf(configuration);
  const { certSANs = [] } = configuration.apiServer as { certSANs?: string[] };
  const apiNames = [
    ...["", ".default", ".default.svc", `.default.svc.${dnsDomain}`].map((ending) => `kubernetes${ending}`),
    addressAt(serviceSubnet.split(",")[0] ?? "", 1),
    gateway.localAddress,
    "127.0.0.1",
    tunnelNameOf(gateway),
    ...certSANs,
  ];
  // Of all that it may ever have, so that a new member needs no new certificate.
  const members = memberNames(place, mostReplicas).map((member) => addressOf(place, member));
  return {
    algorithm: algorithmOf(state),
    seconds: secondsOf(state, "certificateValidityPeriod"),
    server: `https://${addressOf(place, expose.service)}`,
    leaves: {
      apiserver: { authority: "ca", commonName: "kube-apiserver", names: [...new Set(apiNames)], isChained: true },
      "apiserver-kubelet-client": {
        authority: "ca",
        commonName: "kube-apiserver-kubelet-client",
        groups: administrators,
        isChained: true,
      },
      admin: { authority: "ca", commonName: "kubernetes-admin", groups: administrators },
      "controller-manager": { authority: "ca", commonName: "system:kube-controller-manager" },
      scheduler: { authority: "ca", commonName: "system:kube-scheduler" },
      "front-proxy-client": { authority: "front-proxy-ca", commonName: "front-proxy-client" },
      "apiserver-etcd-client": { authority: "etcd/ca", commonName: "kube-apiserver-etcd-client" },
      "etcd/server": { authority: "etcd/ca", commonName: "etcd", names: ["localhost", "127.0.0.1", ...members] },
      "etcd/peer": { authority: "etcd/ca", commonName: "etcd-peer" },
    },
  };
}

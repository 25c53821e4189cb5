import type { Manifest } from "../../clients/kube/objects.ts";

/** The CoreDNS that packages supply is too old for kubeadm's own Corefile. kubeadm keeps one that it finds in place. */
export function packagedCorefile(domain: string): Manifest {
  const Corefile = `.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes ${domain} in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 5
    }
    prometheus :9153
    forward . /etc/resolv.conf
    cache 5
    reload
    loadbalance
}
`;
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "coredns", namespace: "kube-system" },
    data: { Corefile },
  };
}

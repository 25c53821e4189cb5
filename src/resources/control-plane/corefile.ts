import type { Manifest } from "../../clients/kube/objects.ts";

/** CoreDNS's first settings. The CoreDNS that packages supply is too old for kubeadm's, and kubeadm keeps any that it finds in place. */
export function corefileOf(domain: string, isPackaged: boolean): Manifest {
  const forwarding = isPackaged
    ? "forward . /etc/resolv.conf\n    cache 5"
    : `forward . /etc/resolv.conf {
       max_concurrent 1000
    }
    cache 30 {
       disable success ${domain}
       disable denial ${domain}
    }
    loop`;
  const Corefile = `.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes ${domain} in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl ${isPackaged ? 5 : 30}
    }
    prometheus :9153
    ${forwarding}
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

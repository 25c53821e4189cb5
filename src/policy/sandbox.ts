// What the CNI plugin tells the agent of a pod's sandbox, before any container of the pod runs.
import { isPlainAddress } from "../spec/cidr.ts";
import type { Endpoint } from "./compile.ts";
import type { Pod } from "./objects.ts";

export interface Sandbox extends Omit<Endpoint, "pod"> {
  readonly podUid: string;
  /** What the plugin prints once the pod may start. */
  readonly result: string;
}

interface PluginInput {
  readonly prevResult?: {
    readonly ips?: readonly { readonly address: string }[];
    readonly interfaces?: readonly { readonly name: string; readonly sandbox?: string }[];
  };
}

/** `text` has the runtime's `CNI_ARGS` on its first line, and then the plugin's input. */
export function parseSandbox(text: string): Sandbox {
  const [args = "", ...rest] = text.split("\n");
  const argument = (name: string): string => new RegExp(`(?:^|;)${name}=([\\w-]*)`).exec(args)?.[1] ?? "";
  const { prevResult = {} } = JSON.parse(rest.join("\n")) as PluginInput;
  return {
    namespace: argument("K8S_POD_NAMESPACE"),
    podUid: argument("K8S_POD_UID"),
    addresses: (prevResult.ips ?? []).map(({ address }) => address.replace(/\/.*/, "")).filter(isPlainAddress),
    link: prevResult.interfaces?.find(({ name, sandbox }) => !sandbox && /^veth\w+$/.test(name))?.name,
    result: JSON.stringify(prevResult),
  };
}

/** A pod's status lags behind its sandbox, and so counts only for pods that started before the plugin was there. */
export function endpointsOf(sandboxes: readonly Sandbox[], pods: readonly Pod[]): Endpoint[] {
  const byUid = new Map(pods.map((pod) => [pod.uid, pod]));
  const taken = new Set(sandboxes.flatMap(({ addresses, podUid }) => [...addresses, podUid]));
  return [
    ...sandboxes.map(({ namespace, addresses, link, podUid }) => ({
      namespace,
      addresses,
      link,
      pod: byUid.get(podUid),
    })),
    ...pods
      .filter(({ uid }) => !taken.has(uid))
      .map((pod) => ({ namespace: pod.namespace, addresses: pod.addresses.filter((each) => !taken.has(each)), pod })),
  ];
}

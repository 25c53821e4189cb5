import { UsageError } from "../../errors.ts";
import { toYaml } from "../../kubeadm/node-configuration.ts";
import { expose as exposeService, unexpose as unexposeService, type ExposeOptions } from "../../operations/expose.ts";
import type { ExposedService, ExposeResult, Exposure, Via } from "../../resources/exposure/routes/exposure.ts";
import { exposureObjects } from "../../resources/exposure/routes/objects.ts";
import { quoted } from "../../spec/file-error.ts";
import type { Invocation } from "../invocation.ts";
import { printResult, say, table, warn } from "../output.ts";

interface Flags extends Invocation, ExposedService {
  readonly via?: Via | undefined;
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  readonly dryRun?: boolean | undefined;
  readonly timeout?: number | undefined;
}

interface ExposeFlags extends Flags {
  readonly host: readonly string[];
  readonly gateway?: string | undefined;
  readonly gatewayNamespace?: string | undefined;
  readonly gatewayLabel?: readonly string[] | undefined;
  readonly proxyClusterIp?: string | undefined;
  readonly namespaceUid?: string | undefined;
  readonly proxyFilterName?: string | undefined;
  readonly proxyListener?: boolean | undefined;
}

const istioFlags = [
  "gatewayNamespace",
  "gatewayLabel",
  "proxyClusterIp",
  "namespaceUid",
  "proxyFilterName",
  "proxyListener",
] as const;

export async function expose(flags: ExposeFlags): Promise<void> {
  const exposure = exposureOf(flags);
  if (flags.proxyListener)
    warn("keep the gateway's port 8443 private: whoever reaches it picks the API server, and any source address");
  if (!flags.dryRun) return show(flags, await exposeService(exposure, optionsOf(flags)));
  const items = exposureObjects(exposure);
  if (flags.proxyClusterIp !== undefined && flags.namespaceUid === undefined)
    warn("without --namespace-uid the EnvoyFilter has no owner, and will outlive the namespace");
  printResult(flags.output, { apiVersion: "v1", kind: "List", items }, () => toYaml(...items).trimEnd());
}

export async function unexpose(flags: Flags): Promise<void> {
  const { via, service, namespace } = flags;
  show(flags, await unexposeService({ via, service, namespace }, { ...optionsOf(flags), dryRun: flags.dryRun }));
}

function exposureOf(flags: ExposeFlags): Exposure {
  const { via, service, namespace, host: hosts, gateway, gatewayNamespace, proxyFilterName, proxyListener } = flags;
  const stray = (via === "istio" ? (["gateway"] as const) : istioFlags).find((name) => flags[name] !== undefined);
  if (stray) throw new UsageError(`--${stray.replace(/[A-Z]/g, "-$&").toLowerCase()} does not go with --via ${via}`);
  if (via === "gateway-api") {
    if (gateway === undefined) throw new UsageError("--via gateway-api needs --gateway NAMESPACE/NAME[/LISTENER]");
    return { via, service, namespace, hosts, gateway };
  }
  return {
    via: "istio",
    service,
    namespace,
    hosts,
    gatewayNamespace,
    gatewayLabels: flags.gatewayLabel && labelsOf(flags.gatewayLabel),
    proxyClusterIP: flags.proxyClusterIp,
    namespaceUID: flags.namespaceUid,
    proxyFilterName,
    proxyListener,
  };
}

function labelsOf(pairs: readonly string[]): Record<string, string> {
  const labels = new Map<string, string>();
  for (const pair of pairs) {
    const [, key, value] = /^([^=]*)=(.*)$/s.exec(pair) ?? [];
    if (key === undefined || value === undefined)
      throw new UsageError(`--gateway-label takes KEY=VALUE, and not ${quoted(pair)}`);
    if ((labels.get(key) ?? value) !== value) throw new UsageError(`--gateway-label gives ${quoted(key)} two values`);
    labels.set(key, value);
  }
  return Object.fromEntries(labels);
}

function optionsOf({ kubeconfig, context, timeout, signal }: Flags): ExposeOptions {
  return {
    kubeconfig,
    context,
    signal,
    timeoutSeconds: timeout,
    onProgress: ({ type, text }) => (type === "warning" ? warn(text) : say(text)),
  };
}

function show(flags: Flags, result: ExposeResult): void {
  const rows = result.objects.map(({ kind, namespace, name, change }) => [
    kind,
    `${namespace}/${name}`,
    flags.dryRun ? `would be ${change}` : change,
  ]);
  printResult(flags.output, result, () => table(rows) || `Nothing to remove for ${flags.namespace}/${flags.service}.`);
}

import type { HostFile } from "../../clients/host/files.ts";
import { tunnelNameOf, type Gateway } from "../../kubeadm/hosted/gateway.ts";
import { nodeLocalEndpoint, ports } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import { decodeRecord, encodeRecordOnOneLine } from "../../stored.ts";

// A check's TLS handshake gets the lesser of `connect` and `inter`, and its answer gets `check`.
const withOthers = { connect: "1s", inter: "2s", check: "3s" };
// A slow server is better than none. One that says it is not ready is still passed over, since it may answer wrongly.
const alone = { connect: "4s", inter: "4s", check: "30s" };

const fileOf = (connect: string, check: string, listener: string): HostFile => ({
  path: nodePaths.balancerConfig,
  mode: 0o644,
  content: `# keeladm's agent rewrites this file when the control planes change.
global
  maxconn 4000
  nbthread 1

defaults
  mode tcp
  retries 3
  option redispatch 1
  timeout connect ${connect}
  timeout check ${check}
  # A watch, or a followed log, can be silent for hours.
  timeout client 24h
  timeout server 24h

${listener}`,
});

/** HAProxy's configuration. TLS passes through, so that client certificates reach the API server. */
export function balancerFile(addresses: readonly string[]): HostFile {
  const servers = [...new Set(addresses)]
    .sort()
    .map((address) => `  server ${address} ${joinHostPort(address, ports.api)} tcp-ut 10s`);
  const { connect, inter, check } = servers.length === 1 ? alone : withOthers;
  return fileOf(
    connect,
    check,
    `listen api
  bind ${nodeLocalEndpoint}
  balance leastconn
  option httpchk GET /readyz
  default-server check check-ssl verify required verifyhost kubernetes ca-file ${nodePaths.ca}
  default-server inter ${inter} fastinter 500ms downinter 1s fall 2 rise 1
  option srvtcpka
  srvtcpka-idle 5s
  srvtcpka-intvl 2s
  # tcp-ut cuts the connections to a machine that has died, before a kubelet that waits on one turns NotReady. It spares
  # those to a server that is stopping in good order. HAProxy ignores it under default-server.
${servers.join("\n")}
`,
  );
}

/**
 * The same for a hosted control plane. `addresses` are what the gateway's name stands for; HAProxy by itself would look it
 * up only as it starts. The file also tells the agent where the gateway is.
 */
export function gatewayBalancerFile(gateway: Gateway, addresses: readonly string[] = [gateway.host]): HostFile {
  const name = tunnelNameOf(gateway);
  const servers = [...new Set(addresses)]
    .sort()
    .map((address) => `  server ${address} ${joinHostPort(address, gateway.port)} tcp-ut 10s`);
  return fileOf(
    alone.connect,
    withOthers.check,
    `# gateway ${encodeRecordOnOneLine(gateway)}
listen api
  bind ${nodeLocalEndpoint}
  # For pods. The agent may not have added this address yet.
  bind ${joinHostPort(gateway.localAddress, ports.api)} transparent
  balance leastconn
  default-server ssl sni str(${name}) verify required verifyhost ${name} ca-file ${nodePaths.ca} no-ssl-reuse
  default-server init-addr libc,none${servers.length > 1 ? ` check check-sni ${name} inter 5s downinter 1s rise 1` : ""}
  option srvtcpka
  srvtcpka-idle 5s
  srvtcpka-intvl 2s
${servers.join("\n")}
`,
  );
}

export function gatewayIn(config: string): Gateway | undefined {
  const [, record] = /^# gateway (.*)$/m.exec(config) ?? [];
  return record === undefined ? undefined : decodeRecord<Gateway>(record, nodePaths.balancerConfig);
}

export function backendsIn(config: string): string[] {
  return [...config.matchAll(/^ {2}server (\S+) /gm)].flatMap(([, address]) => address ?? []);
}

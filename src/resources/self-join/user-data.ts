import type { Architecture } from "../../artifacts/source.ts";
import type { HostFile } from "../../clients/host/files.ts";
import { shell } from "../../clients/host/shell.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import { toYaml } from "../../kubeadm/node-configuration.ts";
import { ports } from "../../kubeadm/paths.ts";
import { nodePaths, poolUnit, unitPath } from "../../node/paths.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import { encodeRecordOnOneLine } from "../../stored.ts";
import { agentObjectName, poolPath } from "./pool-document.ts";
import startText from "./start-pool-agent.sh";

export interface SelfJoinSettings {
  readonly pool: string;
  readonly token: string;
  readonly expires: string;
  readonly ca: string;
  readonly controlPlanes: readonly string[];
  readonly gateway?: Gateway | undefined;
  readonly agentSha256: string;
  readonly runtimes: readonly { readonly architecture: Architecture; readonly url: string; readonly sha256: string }[];
  readonly proxy: Readonly<Record<string, string>>;
}

const settingsPath = `${nodePaths.state}/self-join.env`;
const scriptPath = "/opt/keeladm/start-pool-agent";
const refusedStatus = 78;

const startScript = shell(startText, {
  settings_path: settingsPath,
  node_dir: nodePaths.nodeRuntime,
  pool_agent: nodePaths.poolAgent,
  node_record: nodePaths.record,
  token_path: nodePaths.bootstrapToken,
  pinned_ca: nodePaths.pinnedCa,
  refused_status: refusedStatus,
});

// What a hook has started stays when this ends.
const unit = `[Unit]
Description=Keeps this node as its keeladm pool describes it
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=${scriptPath}
Restart=on-failure
RestartSec=10
RestartPreventExitStatus=${refusedStatus}
KillMode=process
StandardOutput=journal+console

[Install]
WantedBy=multi-user.target
`;

const kernelNames: Record<Architecture, string> = { amd64: "x86_64", arm64: "aarch64" };

function settingsOf({ pool, expires, controlPlanes, gateway, agentSha256, runtimes, proxy }: SelfJoinSettings): string {
  const servers = gateway
    ? [`https://${joinHostPort(gateway.serverName, gateway.port)}`]
    : controlPlanes.map((address) => `https://${joinHostPort(address, ports.api)}`);
  const settings = [
    ["FORMAT_VERSION", "1"],
    ["POOL_NAME", pool],
    ["EXPIRES", expires],
    ["SERVERS", servers.join(" ")],
    ...(gateway
      ? [
          ["GATEWAY", encodeRecordOnOneLine(gateway)],
          ["CONNECT_TO", `::${joinHostPort(gateway.host, gateway.port)}`],
        ]
      : []),
    ["AGENT_PATH", poolPath(`configmaps/${agentObjectName(agentSha256)}`)],
    ["AGENT_SHA256", agentSha256],
    ...runtimes.flatMap(({ architecture, url, sha256 }) => [
      [`NODE_URL_${kernelNames[architecture]}`, url],
      [`NODE_SHA256_${kernelNames[architecture]}`, sha256],
    ]),
    ...Object.entries(proxy).filter(([name]) => name === name.toLowerCase()),
  ];
  return settings.map(([name, value]) => `KEELADM_${name}=${value}\n`).join("");
}

export function selfJoinUserData(settings: SelfJoinSettings): string {
  const files: HostFile[] = [
    { path: nodePaths.bootstrapToken, content: settings.token },
    { path: nodePaths.pinnedCa, content: settings.ca },
    { path: settingsPath, content: settingsOf(settings) },
    { path: scriptPath, content: startScript, mode: 0o755 },
    { path: unitPath(poolUnit), content: unit, mode: 0o644 },
  ];
  return `#cloud-config\n${toYaml({
    write_files: files.map(({ path, content, mode = 0o600 }) => ({
      path,
      permissions: `0${mode.toString(8)}`,
      content,
    })),
    runcmd: [["systemctl", "enable", "--now", "--no-block", poolUnit]],
  })}`;
}

import type { Architecture } from "../../artifacts/source.ts";
import type { HostFile } from "../../clients/host/files.ts";
import { toYaml } from "../../kubeadm/node-configuration.ts";
import { ports } from "../../kubeadm/paths.ts";
import { nodePaths, poolUnit, unitPath } from "../../node/paths.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import { agentObjectName, poolPath } from "./pool-document.ts";

export interface SelfJoinSettings {
  readonly pool: string;
  readonly token: string;
  readonly expires: string;
  readonly ca: string;
  readonly controlPlanes: readonly string[];
  readonly agentSha256: string;
  readonly runtimes: readonly { readonly architecture: Architecture; readonly url: string; readonly sha256: string }[];
  readonly proxy: Readonly<Record<string, string>>;
}

const settingsPath = `${nodePaths.state}/self-join.env`;
const scriptPath = "/opt/keeladm/start-pool-agent";
const refusedStatus = 78;

const startScript = `#!/bin/bash
set -euo pipefail
while IFS= read -r setting; do export "$setting"; done <${settingsPath}
PATH=${nodePaths.nodeRuntime}/bin:$PATH
draft=${nodePaths.poolAgent}.part
verify() { sha256sum --check --status <<<"$1  $draft" || { echo "$2 does not have the SHA-256 $1"; exit 1; }; }

if [[ ! -e ${nodePaths.record} ]]; then
  for server in $KEELADM_SERVERS; do
    status=$(printf 'Authorization: Bearer %s' "$(<${nodePaths.bootstrapToken})" |
      curl -sSg --noproxy '*' --connect-timeout 5 --max-time 120 --cacert ${nodePaths.pinnedCa} --header @- \\
        --output $draft.json --write-out '%{http_code}' "$server$KEELADM_AGENT_PATH") && break
  done
  if [[ $status == 401 ]]; then
    echo "cannot join: the API server refuses the bootstrap token, which was valid until $KEELADM_EXPIRES. Make new user data."
    exit ${refusedStatus}
  fi
  [[ $status == 200 ]] || { echo "cannot get the agent from $KEELADM_SERVERS: status $status"; exit 1; }

  if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null; then
    url=KEELADM_NODE_URL_$(uname -m) sum=KEELADM_NODE_SHA256_$(uname -m)
    [[ -v $url ]] || { echo "cannot join: there is no Node for $(uname -m)"; exit ${refusedStatus}; }
    (
      for name in http_proxy https_proxy no_proxy; do value=KEELADM_$name; [[ ! -v $value ]] || export "$name=\${!value}"; done
      curl -fsSgL --connect-timeout 15 --speed-limit 1 --speed-time 30 --output $draft "\${!url}"
    )
    verify "\${!sum}" "\${!url}"
    rm -rf ${nodePaths.nodeRuntime}{,.part} && mkdir ${nodePaths.nodeRuntime}.part
    tar -C ${nodePaths.nodeRuntime}.part --no-same-owner --strip-components 1 --exclude={include,share,node_modules} -xzf $draft
    sync && mv ${nodePaths.nodeRuntime}{.part,} && hash -r
  fi
  node -p 'JSON.parse(fs.readFileSync(0)).binaryData.agent' <$draft.json | base64 -d | gzip -d >$draft
  verify "$KEELADM_AGENT_SHA256" "the agent"
  sync $draft && mv $draft ${nodePaths.poolAgent} && rm $draft.json
fi
exec node ${nodePaths.poolAgent}
`;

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

function settingsOf({ pool, expires, controlPlanes, agentSha256, runtimes, proxy }: SelfJoinSettings): string {
  const servers = controlPlanes.map((address) => `https://${joinHostPort(address, ports.api)}`);
  const settings = [
    ["FORMAT_VERSION", "1"],
    ["POOL_NAME", pool],
    ["EXPIRES", expires],
    ["SERVERS", servers.join(" ")],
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

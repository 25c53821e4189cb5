#!/bin/bash
# Starts the pool agent, and first fetches it on a node that has not joined.
set -euo pipefail
: "${settings_path:?}" "${node_dir:?}" "${pool_agent:?}" "${node_record:?}" "${token_path:?}" "${pinned_ca:?}"
: "${refused_status:?}"

while IFS= read -r setting; do export "${setting?}"; done <"$settings_path"
PATH=$node_dir/bin:$PATH
draft=$pool_agent.part
verify() { sha256sum --check --status <<<"$1  $draft" || { echo "$2 does not have the SHA-256 $1"; exit 1; }; }

if [[ ! -e $node_record ]]; then
  for server in $KEELADM_SERVERS; do
    status=$(printf 'Authorization: Bearer %s' "$(<"$token_path")" |
      curl -sSg --noproxy '*' --connect-timeout 5 --max-time 120 --cacert "$pinned_ca" --header @- \
        --connect-to "${KEELADM_CONNECT_TO:-:::}" --output "$draft.json" --write-out '%{http_code}' "$server$KEELADM_AGENT_PATH") && break
  done
  if [[ $status == 401 ]]; then
    echo "cannot join: the API server refuses the bootstrap token, which was valid until $KEELADM_EXPIRES. Make new user data."
    exit "$refused_status"
  fi
  [[ $status == 200 ]] || { echo "cannot get the agent from $KEELADM_SERVERS: status $status"; exit 1; }

  if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null; then
    url=KEELADM_NODE_URL_$(uname -m) sum=KEELADM_NODE_SHA256_$(uname -m)
    [[ -v $url ]] || { echo "cannot join: there is no Node for $(uname -m)"; exit "$refused_status"; }
    (
      for name in http_proxy https_proxy no_proxy; do value=KEELADM_$name; [[ ! -v $value ]] || export "$name=${!value}"; done
      curl -fsSgL --connect-timeout 15 --speed-limit 1 --speed-time 30 --output "$draft" "${!url}"
    )
    verify "${!sum}" "${!url}"
    rm -rf "$node_dir"{,.part} && mkdir "$node_dir.part"
    tar -C "$node_dir.part" --no-same-owner --strip-components 1 --exclude={include,share,node_modules} -xzf "$draft"
    sync && mv "$node_dir"{.part,} && hash -r
  fi
  node -p 'JSON.parse(fs.readFileSync(0)).binaryData.agent' <"$draft.json" | base64 -d | gzip -d >"$draft"
  verify "$KEELADM_AGENT_SHA256" "the agent"
  sync "$draft" && mv "$draft" "$pool_agent" && rm "$draft.json"
fi
exec node "$pool_agent"

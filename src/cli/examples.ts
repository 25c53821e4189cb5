import type { CommandUnknownOpts } from "@commander-js/extra-typings";

type Example = readonly [does: string, line: string];

const route = "--service kube-apiserver -n prod";

/** By the words that follow `keeladm`. A command that has none of its own shows the first of each of its subcommands. */
const examples: Readonly<Record<string, readonly Example[]>> = {
  "": [
    ["Try a cluster on this Linux machine, as root", "keeladm up --install-tools"],
    ["Describe three servers in cluster.yaml", "keeladm init --control-plane ubuntu@192.0.2.11-192.0.2.13"],
    ["Make the cluster match cluster.yaml", "keeladm apply"],
    ["Point kubectl at it", "keeladm kubeconfig --merge"],
  ],

  up: [
    ["One control plane node and one worker, in containers", "keeladm up --install-tools"],
    ["A highly available cluster", "keeladm up --control-planes 3 --workers 2"],
    ["A second cluster, in virtual machines", "keeladm up --name safe --vm"],
  ],
  down: [
    ["Remove the cluster named dev", "keeladm down"],
    ["Remove another", "keeladm down --name safe"],
  ],
  list: [["Show the clusters on this machine", "keeladm list"]],

  init: [
    [
      "Three control plane nodes and one worker",
      "keeladm init --control-plane ubuntu@192.0.2.11-192.0.2.13 --worker ubuntu@192.0.2.21",
    ],
  ],
  validate: [
    ["Check ./cluster.yaml", "keeladm validate"],
    ["Check another cluster file", "keeladm validate -f staging.yaml"],
  ],
  schema: [["Save the schema for your editor", "keeladm schema > keeladm.schema.json"]],
  render: [["Write what you need to run kubeadm by hand", "keeladm render --out rendered"]],
  bundle: [["Bundle a cluster for Debian 13 hosts", "keeladm bundle -f cluster.yaml --os debian-13 --out k8s.tar"]],

  plan: [
    ["Preview your edits to ./cluster.yaml", "keeladm plan"],
    ["Save a plan for review, removals included", "keeladm plan --prune --out prod.plan"],
  ],
  apply: [
    ["Make the cluster match ./cluster.yaml", "keeladm apply"],
    ["Also remove the nodes that it no longer lists", "keeladm apply --prune"],
    ["Run a saved plan", "keeladm apply --plan prod.plan"],
  ],
  replace: [["Rejoin w1 after reinstalling its operating system", "keeladm replace w1"]],
  destroy: [
    ["See what would be deleted", "keeladm destroy --dry-run"],
    ["Delete the cluster named prod", "keeladm destroy --confirm prod"],
  ],
  adopt: [["Write a cluster file, to review and then apply", "keeladm adopt ubuntu@192.0.2.11 > cluster.yaml"]],

  status: [
    ["See whether the cluster is healthy", "keeladm status"],
    ["The same, for a monitoring job", "keeladm status --check -o json"],
  ],
  kubeconfig: [
    ["Point kubectl at the cluster, as an administrator", "keeladm kubeconfig --merge"],
    ["Give a user access for eight hours", "keeladm kubeconfig --user ada --group developers --ttl 8h > ada.yaml"],
  ],
  "kubeconfig list": [["See who has a kubeconfig", "keeladm kubeconfig list"]],
  "kubeconfig revoke": [["Revoke one by its id", "keeladm kubeconfig revoke 5f3a9c01"]],
  proxy: [
    ["Reach an API that is behind a jump host", "keeladm proxy"],
    ["In another terminal, point kubectl at it", "keeladm kubeconfig --merge --server 127.0.0.1:6443"],
  ],
  exec: [
    ["Run a program on every host", "keeladm exec -- uptime"],
    ["For a pipe or a wildcard, start a shell yourself", 'keeladm exec --pool worker -- sh -c "du -sh /var/log/*"'],
  ],
  "image load": [
    ["Put an archive's images on every node", "keeladm image load web.tar.gz"],
    ["Send an image from Docker to one pool", "docker save web:1 | keeladm image load - --pool worker"],
  ],
  "join-info create": [["Make a token that lasts two hours", "keeladm join-info create --ttl 2h"]],
  "join-info parse": [
    ["Turn a join command into JSON", "kubeadm token create --print-join-command | keeladm join-info parse"],
  ],
  "user-data": [["Let machines join a pool for a day", "keeladm user-data --pool burst --ttl 24h > user-data"]],
  "machine ip": [["Print a Machine's address", "keeladm machine ip machine.yaml"]],
  "machine kubeconfig": [
    ["Fetch its cluster's kubeconfig", "keeladm machine kubeconfig machine.yaml --user ubuntu > admin.conf"],
  ],
  diagnose: [["Gather what a bug report needs", "keeladm diagnose --out report.tar.gz"]],

  backup: [
    ["Save a backup, not encrypted", "keeladm backup --out prod.backup"],
    ["Encrypt it to the age keys in a file", "keeladm backup --out prod.backup.age --recipient recipients.txt"],
  ],
  "backup list": [["See what you can restore", "keeladm backup list"]],
  restore: [
    ["Rebuild lost control plane nodes on wiped hosts", "keeladm restore prod.backup.age --identity prod.key"],
    ["Roll a running cluster back to a snapshot", "keeladm restore cp2:scheduled-20260301T061502Z --in-place"],
  ],
  recover: [["Make cp3 the only etcd member, when the others are lost for good", "keeladm recover --from cp3"]],
  "certs check": [["See when the certificates expire", "keeladm certs check"]],
  "certs renew": [["Renew them now", "keeladm certs renew"]],

  reboot: [
    ["Reboot the nodes of one pool", "keeladm reboot --pool worker"],
    ["Reboot only the hosts that need it", "keeladm reboot --if-required"],
  ],
  patch: [
    ["Try the updates on one node", "keeladm patch --node w1"],
    ["Patch every node", "keeladm patch"],
  ],
  drain: [["Empty w1, and keep it cordoned until you uncordon it", "keeladm drain w1"]],
  uncordon: [["Put w1 back in service", "keeladm uncordon w1"]],
  ssh: [["Log in to w1", "keeladm ssh w1"]],
  logs: [
    ["Read the end of a kubelet's log", "keeladm logs w1"],
    ["Follow etcd's log", "keeladm logs cp1 etcd --follow"],
  ],
  "rotate ca": [
    ["See who would need a new kubeconfig", "keeladm rotate ca --dry-run"],
    ["Replace the CAs", "keeladm rotate ca"],
  ],
  "rotate service-account-key": [["Replace the key, and renew the pods' tokens", "keeladm rotate service-account-key"]],
  "rotate secrets-key": [["Encrypt every Secret with a new key", "keeladm rotate secrets-key"]],
  "etcd status": [["See how near etcd is to its quota", "keeladm etcd status"]],
  "etcd defrag": [["Give etcd's free space back to the disk", "keeladm etcd defrag"]],

  expose: [
    [
      "Route a name through the Gateway edge/main",
      `keeladm expose --via gateway-api --gateway edge/main ${route} --host prod.k8s.example.com`,
    ],
    ["Print the objects for Istio", `keeladm expose --via istio ${route} --host prod.k8s.example.com --dry-run`],
  ],
  unexpose: [["Remove a Service's routes", `keeladm unexpose ${route}`]],

  "faketime install": [["Install the webhook in kubectl's current cluster", "keeladm faketime install"]],
  "faketime uninstall": [["Remove the webhook", "keeladm faketime uninstall"]],
  "faketime set": [
    ["Give a namespace's pods another date", 'keeladm faketime set -n shop "2031-12-31 23:59:00" --restart'],
  ],
  "faketime advance": [["Move their clock a day ahead", "keeladm faketime advance -n shop 1d"]],
  "faketime unset": [["Go back to the real time", "keeladm faketime unset -n shop"]],
  "faketime status": [["See which namespaces have a fake clock", "keeladm faketime status"]],
  "faketime serve": [
    ["Serve the webhook with no cluster", "keeladm faketime serve --tls-cert tls.crt --tls-key tls.key --no-register"],
  ],

  "agent bootstrap": [["Run this as root on a node, before its kubelet starts", "keeladm agent bootstrap"]],
  "agent run": [["Run the agent in the foreground. `apply` installs it as a service", "keeladm agent run"]],
  completion: [["Add this line to ~/.bashrc", "source <(keeladm completion bash)"]],
};

const wordsOf = (command: CommandUnknownOpts): string[] =>
  command.parent ? [...wordsOf(command.parent), command.name()] : [];

const examplesOf = (command: CommandUnknownOpts): readonly Example[] =>
  examples[wordsOf(command).join(" ")] ?? command.commands.flatMap((each) => examplesOf(each).slice(0, 1));

/** The end of a command's help. */
export function formatExamples(command: CommandUnknownOpts): string {
  const shown = examplesOf(command).map(([does, line]) => `  # ${does}\n  ${line}`);
  return shown.length === 0 ? "" : `\nExamples:\n${shown.join("\n\n")}`;
}

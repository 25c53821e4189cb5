import { storedSecret } from "./workloads.ts";

const api = "https://127.0.0.1:6443/api/v1/namespaces/default/configmaps";
const curl = "curl -s -o /dev/null -w '%{http_code}' --insecure";

/** What each server answers to the credentials that a control plane has now, asked later. 000 is a refused handshake. */
export async function keepCredentials(lab, node, worker) {
  await lab.sh(node, "rm -rf /root/pki; cp -a /etc/kubernetes/pki /root/pki");
  const ask = (name, rest) =>
    lab.sh(node, `${curl} --cert /root/pki/${name}.crt --key /root/pki/${name}.key ${rest} || true`);
  return async () => ({
    api: await ask("apiserver-kubelet-client", api),
    kubelet: await ask("apiserver-kubelet-client", `https://${lab.address(worker)}:10250/healthz`),
    frontProxy: await ask("front-proxy-client", `-H 'X-Remote-User: ada' -H 'X-Remote-Group: system:masters' ${api}`),
    etcd: await ask("apiserver-etcd-client", "https://127.0.0.1:2379/version"),
  });
}

export const accepted = { api: "200", kubelet: "200", frontProxy: "200", etcd: "200" };
export const refused = { api: "401", kubelet: "401", frontProxy: "401", etcd: "000" };

/** 403 shows that the token was taken, and only lacks the right. */
export const statusForToken = (lab, node, token) =>
  lab.sh(node, `${curl} -H @- ${api}`, `Authorization: Bearer ${token}`);

export const keyOfSecret = async (lab, node, name) =>
  /^k8s:enc:secretbox:v1:([^:]+):/.exec(await storedSecret(lab, node, name))[1];

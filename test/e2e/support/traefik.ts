import { gateway, passthrough } from "../../expose/model.ts";
import { startDaemon } from "./bare-api.ts";
import { condaProgram } from "./conda.ts";

/** Serves the Gateways of a bare API server, on a port of 127.0.0.1. */
export async function startTraefik(edge, port) {
  const flags = [
    `--entrypoints.tls.address=127.0.0.1:${port}`,
    "--providers.kubernetesgateway",
    "--providers.providersthrottleduration=50ms",
    "--global.checknewversion=false",
    "--global.sendanonymoususage=false",
  ];
  // In a pod, Traefik would choose that pod's cluster over the kubeconfig.
  const env = { KUBECONFIG: edge.kubeconfig, HOME: edge.folder, KUBERNETES_SERVICE_HOST: "" };
  return startDaemon(await condaProgram("traefik", "3.7.1"), flags, { env, cwd: edge.folder });
}

/** Adds the Gateway `edge/main`, which takes routes from every namespace, and its class. */
export async function addGateway({ client }, port) {
  const main = gateway("edge/main", [passthrough("tls", { port, allowedRoutes: { namespaces: { from: "All" } } })]);
  await client.apply(main);
  const spec = { controllerName: "traefik.io/gateway-controller" };
  const body = { ...main, kind: "GatewayClass", metadata: { name: "traefik" }, spec };
  await client.send({ method: "POST", path: "/apis/gateway.networking.k8s.io/v1/gatewayclasses", body });
}

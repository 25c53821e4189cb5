import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { text } from "node:stream/consumers";
import { projectId, Refusal } from "./answers.ts";
import { cinder } from "./cinder.ts";
import { glanceRoutes } from "./glance.ts";
import { keystone } from "./keystone.ts";
import { neutron } from "./neutron/index.ts";
import { nova } from "./nova.ts";
import { octavia } from "./octavia.ts";

/** Each type in the catalog, and its URL's path. */
const paths = {
  identity: "identity/v3",
  compute: "compute/v2.1",
  network: "network",
  image: "image",
  volumev3: `volume/v3/${projectId}`,
  "load-balancer": "load-balancer",
};

/**
 * As much of Keystone, Nova, Neutron, Glance, Cinder and Octavia as keeladm calls, on one loopback port.
 * `npm run test:openstack` holds its answers against the real ones. Set `cloud.intercept` to answer a request in its
 * place.
 */
export async function startFakeCloud(options = {}) {
  const [network, volume] = [neutron(options), cinder()];
  const [compute, balancing] = [nova(options, network.ports, volume), octavia(network)];
  const entryOf = (type) => ({
    type,
    endpoints: [{ interface: "public", region: "one", region_id: "one", url: `${origin}/${paths[type]}` }],
  });
  const identity = keystone({ catalog: () => cloud.catalog.map(entryOf), tokenSeconds: () => cloud.tokenSeconds });

  const routes = Object.entries({
    [paths.identity]: identity.routes,
    [paths.compute]: compute.routes,
    [paths.volumev3]: volume.routes,
    "image/v2": glanceRoutes,
    "network/v2.0": network.routes,
    "load-balancer/v2/lbaas": balancing.routes,
  }).flatMap(([base, own]) =>
    Object.entries(own).map(([route, handle]) => ({
      pattern: new RegExp(`^${route.replace(" ", ` /${base}/`).replace(/:(\w+)/g, "(?<$1>[^/]+)")}$`),
      handle,
    })),
  );

  async function answer(request) {
    const url = new URL(request.url, origin);
    const call = {
      line: `${request.method} ${url.pathname}`,
      url,
      headers: request.headers,
      body: JSON.parse((await text(request)) || "null"),
    };
    cloud.calls.push(call.line);
    const carryOut = async () => {
      const { pattern, handle } = routes.find((route) => route.pattern.test(call.line));
      const asked = call.headers["openstack-api-version"]?.split(" ")[1];
      if (url.pathname.startsWith("/compute") && Number(asked?.slice(2)) > cloud.newestCompute)
        return [406, { computeFault: { code: 406, message: `Version ${asked} is not supported by the API.` } }];
      try {
        identity.admit(call);
        return await handle({ ...call, ...pattern.exec(call.line).groups });
      } catch (error) {
        if (error instanceof Refusal) return error.answer;
        throw error;
      }
    };
    return (await cloud.intercept?.({ ...call, carryOut })) ?? carryOut();
  }

  const server = (options.tls ? createSecureServer(options.tls) : createServer()).on(
    "request",
    async (request, response) => {
      // A client that was stopped may have gone in the middle of its request.
      const [status, body, headers] = await answer(request).catch((error) =>
        request.complete ? Promise.reject(error) : [],
      );
      if (status) response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
      else response.destroy();
    },
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const origin = `${options.tls ? "https" : "http"}://127.0.0.1:${server.address().port}`;
  const cloud = {
    authUrl: `${origin}/identity`,
    calls: [],
    servers: compute.servers,
    volumes: volume.volumes,
    balancers: balancing.held.loadbalancer,
    /** The providers that Octavia has, the default first. */
    balancerProviders: balancing.providers,
    credentials: identity.credentials,
    /** The types of service that a login lists. */
    catalog: Object.keys(paths),
    /** The minor number of its latest microversion. */
    newestCompute: 93,
    tokenSeconds: 3600,
    intercept: undefined,
    revokeTokens: () => identity.tokens.clear(),
    setQuota(service, limits) {
      Object.assign({ compute, network, volume, "load-balancer": balancing }[service].limits, limits);
    },
    /** Drops every connection, so that no call of a client that was stopped is carried out later. */
    settled: () => server.closeAllConnections(),
    stop: () => server.close().closeAllConnections(),
  };
  return cloud;
}

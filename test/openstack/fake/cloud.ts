import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { text } from "node:stream/consumers";
import { password, projectId, Refusal, user } from "./answers.ts";
import { neutron } from "./neutron.ts";
import { nova } from "./nova.ts";

const unauthorized = [
  401,
  { error: { code: 401, title: "Unauthorized", message: "The request requires authentication." } },
];
const images = [{ id: randomUUID(), name: "debian", status: "active", min_ram: 0, min_disk: 0 }];

function isLogin({ identity, scope }) {
  if (identity.token) return scope.project.id === projectId || scope.project.name === "demo";
  if (identity.application_credential) return !scope && identity.application_credential.secret === password;
  const [given, project] = [identity.password.user, scope.project];
  const isUser = given.name === user && given.domain.name === "people" && given.password === password;
  return isUser && project.name === "demo" && project.domain.id === "default";
}

/**
 * As much of Keystone, Nova, Neutron and Glance as keeladm calls, on one loopback port. `npm run test:openstack` holds
 * its answers against the real ones. Set `cloud.intercept` to answer a request in its place.
 */
export async function startFakeCloud(options = {}) {
  const network = neutron(options);
  const compute = nova(options, network.ports);
  const tokens = new Set();

  function signIn({ body }) {
    const { token } = body.auth.identity;
    if (token && !tokens.has(token.id))
      return [404, { error: { code: 404, title: "Not Found", message: "Failed to validate token" } }];
    if (!isLogin(body.auth)) return unauthorized;
    const id = randomUUID();
    tokens.add(id);
    const catalog = Object.entries({ compute: "compute/v2.1", network: "network", image: "image" }).map(
      ([type, path]) => ({
        type,
        endpoints: [{ interface: "public", region: "one", region_id: "one", url: `${origin}/${path}` }],
      }),
    );
    const [issued_at, expires_at] = [0, cloud.tokenSeconds].map((seconds) => new Date(seconds * 1000).toISOString());
    return [201, { token: { issued_at, expires_at, project: { id: projectId }, catalog } }, { "x-subject-token": id }];
  }

  const named = ({ searchParams }) =>
    images.filter(({ id, name }) => [id, name].includes(searchParams.get("id") ?? searchParams.get("name")));
  const routes = Object.entries({
    "identity/v3": { "POST auth/tokens": signIn },
    "image/v2": { "GET images": ({ url }) => [200, { images: named(url) }] },
    "network/v2.0": network.routes,
    "compute/v2.1": compute.routes,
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
      if (handle !== signIn && !tokens.has(call.headers["x-auth-token"])) return unauthorized;
      const asked = call.headers["openstack-api-version"]?.split(" ")[1];
      if (url.pathname.startsWith("/compute") && Number(asked?.slice(2)) > cloud.newestCompute)
        return [406, { computeFault: { code: 406, message: `Version ${asked} is not supported by the API.` } }];
      try {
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
    volumes: compute.volumes,
    /** The minor number of its latest microversion. */
    newestCompute: 93,
    tokenSeconds: 3600,
    intercept: undefined,
    revokeTokens: () => tokens.clear(),
    /** Drops every connection, so that no call of a client that was stopped is carried out later. */
    settled: () => server.closeAllConnections(),
    stop: () => server.close().closeAllConnections(),
  };
  return cloud;
}

import { setTimeout as sleep } from "node:timers/promises";
import { password, user } from "./fake/answers.ts";

/** The tests' user, as clouds.yaml has it. */
export const authAt = (auth_url) => ({
  auth_url,
  username: user,
  password,
  user_domain_name: "people",
  project_name: "demo",
  project_domain_id: "default",
});

export const testLogin = (secret = password) => ({
  identity: { methods: ["password"], password: { user: { name: user, domain: { name: "people" }, password: secret } } },
  scope: { project: { name: "demo", domain: { id: "default" } } },
});

export async function send(method, url, body, token) {
  const headers = {
    "content-type": "application/json",
    // A test that kills a run has the cloud drop every connection, and with them one that is kept for the next call.
    connection: "close",
    ...(url.includes("/v2.1/") && { "openstack-api-version": "compute 2.64" }),
    ...(token && { "x-auth-token": token }),
  };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
  return { status: response.status, headers: response.headers, body: await response.json().catch(() => undefined) };
}

const collections = {
  servers: ["compute", "servers/detail"],
  server_groups: ["compute", "os-server-groups"],
  ports: ["network", "ports"],
  floatingips: ["network", "floatingips"],
  security_groups: ["network", "security-groups"],
  networks: ["network", "networks"],
  subnets: ["network", "subnets"],
  routers: ["network", "routers"],
  volumes: ["volume", "volumes/detail"],
  loadbalancers: ["load-balancer", "lbaas/loadbalancers"],
  listeners: ["load-balancer", "lbaas/listeners"],
  pools: ["load-balancer", "lbaas/pools"],
  healthmonitors: ["load-balancer", "lbaas/healthmonitors"],
  application_credentials: ["identity", "users/:user/application_credentials"],
};
const versions = { network: "/v2.0", image: "/v2", "load-balancer": "/v2" };

/** The project as its user sees it, with none of keeladm's code. */
export async function openProject(authUrl) {
  const signedIn = await send("POST", `${authUrl}/v3/auth/tokens`, { auth: testLogin() });
  const { catalog, project, user: self } = signedIn.body.token;
  const urlOf = (service) =>
    catalog.find(({ type }) => type === (service === "volume" ? "volumev3" : service)).endpoints[0].url +
    (versions[service] ?? "");
  /** `:user` in a path stands for the user's id. */
  const call = (service, method, path, body, token = signedIn.headers.get("x-subject-token")) =>
    send(method, `${urlOf(service)}/${path.replace(":user", self.id)}`, body, token);
  const list = async (key) => (await call(collections[key][0], "GET", `${collections[key][1]}?limit=500`)).body[key];

  /** The answer for a resource once it is in this state, where 404 is one. */
  const awaiting = (service, path, stateOf) => async (id, state) => {
    for (let tries = 0; tries < 240; tries++) {
      const answer = await call(service, "GET", `${path}/${id}`);
      if ([answer.status, stateOf(answer.body)].includes(state)) return answer;
      await sleep(250);
    }
    throw new Error(`${path}/${id} did not become ${state}`);
  };
  return {
    id: project.id,
    signedIn,
    call,
    list,
    named: async (key, wanted) => (await list(key)).find(({ name }) => name === wanted),
    /** The ids of all that it holds, by kind. */
    async holdings() {
      const entries = Object.keys(collections).map(async (key) => [key, (await list(key)).map(({ id }) => id).sort()]);
      return Object.fromEntries(await Promise.all(entries));
    },
    awaitServer: awaiting("compute", "servers", ({ server }) => server?.status),
    awaitVolume: awaiting("volume", "volumes", ({ volume }) => volume?.status),
    awaitBalancer: awaiting("load-balancer", "lbaas/loadbalancers", (body) => body.loadbalancer?.provisioning_status),
  };
}

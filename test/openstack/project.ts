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
    "openstack-api-version": "compute 2.64",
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
};

/** The project as its user sees it, with none of keeladm's code. */
export async function openProject(authUrl) {
  const signedIn = await send("POST", `${authUrl}/v3/auth/tokens`, { auth: testLogin() });
  const { catalog, project } = signedIn.body.token;
  const urlOf = (service) =>
    catalog.find(({ type }) => type === service).endpoints[0].url +
    { network: "/v2.0", image: "/v2", compute: "" }[service];
  const call = (service, method, path, body) =>
    send(method, `${urlOf(service)}/${path}`, body, signedIn.headers.get("x-subject-token"));
  const list = async (key) => (await call(collections[key][0], "GET", `${collections[key][1]}?limit=500`)).body[key];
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
    /** The server's answer once it is in this state, where 404 is one. */
    async awaitServer(id, state) {
      for (let tries = 0; tries < 120; tries++) {
        const answer = await call("compute", "GET", `servers/${id}`);
        if ([answer.status, answer.body.server?.status].includes(state)) return answer;
        await sleep(500);
      }
      throw new Error(`the server ${id} did not become ${state}`);
    },
  };
}

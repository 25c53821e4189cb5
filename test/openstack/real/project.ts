import { password, user } from "../fake/answers.ts";
import { send } from "../project.ts";

export const authUrl = "http://127.0.0.1:5000";
const urls = {
  compute: "http://127.0.0.1:8774/v2.1",
  network: "http://127.0.0.1:9696",
  image: "http://127.0.0.1:9292",
};

/** As its administrator, gives the new cloud what the fake one starts with. */
export async function furnish() {
  const inDefault = { name: "admin", domain: { id: "default" } };
  const auth = {
    identity: { methods: ["password"], password: { user: { ...inDefault, password: "admin" } } },
    scope: { project: inDefault },
  };
  const token = (await send("POST", `${authUrl}/v3/auth/tokens`, { auth })).headers.get("x-subject-token");
  async function call(method, url, body) {
    const answer = await send(method, url, body, token);
    if (answer.status >= 300) throw new Error(`${method} ${url}: ${JSON.stringify(answer)}`);
    return answer.body;
  }
  const maker = (base) => async (kind, fields) => (await call("POST", `${base}/${kind}s`, { [kind]: fields }))[kind].id;
  const [keystone, nova, neutron] = [`${authUrl}/v3`, urls.compute, `${urls.network}/v2.0`].map(maker);

  for (const [type, url] of Object.entries(urls))
    await keystone("endpoint", {
      service_id: await keystone("service", { type }),
      interface: "public",
      region_id: "one",
      url,
    });
  const project_id = await keystone("project", { name: "demo", domain_id: "default" });
  const userId = await keystone("user", {
    name: user,
    password,
    domain_id: await keystone("domain", { name: "people" }),
  });
  const { roles } = await call("GET", `${authUrl}/v3/roles?name=member`);
  await call("PUT", `${authUrl}/v3/projects/${project_id}/users/${userId}/roles/${roles[0].id}`);

  const size = { vcpus: 1, ram: 512, disk: 1 };
  await nova("flavor", { name: "small", ...size });
  await nova("flavor", { name: "diskless", ...size, disk: 0 });
  const unplaceable = await nova("flavor", { name: "unplaceable", ...size });
  await call("POST", `${urls.compute}/flavors/${unplaceable}/os-extra_specs`, {
    extra_specs: { "trait:HW_GPU_API_VULKAN": "required" },
  });

  const image = await call("POST", `${urls.image}/v2/images`, {
    name: "debian",
    visibility: "public",
    disk_format: "raw",
    container_format: "bare",
  });
  const headers = { "x-auth-token": token, "content-type": "application/octet-stream" };
  await fetch(`${urls.image}/v2/images/${image.id}/file`, { method: "PUT", headers, body: "no guest boots" });

  async function network(name, cidr, fields) {
    const network_id = await neutron("network", { name, ...fields });
    return {
      network_id,
      subnet_id: await neutron("subnet", {
        network_id,
        cidr,
        ip_version: 4,
        enable_dhcp: false,
        project_id: fields.project_id,
      }),
    };
  }
  const { network_id } = await network("public", "10.60.0.0/24", { "router:external": true });
  const { subnet_id } = await network("private", "10.50.0.0/24", { project_id });
  await network("island", "10.51.0.0/24", { project_id });
  const router = await neutron("router", { project_id, external_gateway_info: { network_id } });
  await call("PUT", `${urls.network}/v2.0/routers/${router}/add_router_interface`, { subnet_id });
}

import { password, user } from "../fake/answers.ts";
import { send } from "../project.ts";

export const authUrl = "http://127.0.0.1:5000";
const urls = {
  compute: "http://127.0.0.1:8774/v2.1",
  network: "http://127.0.0.1:9696",
  image: "http://127.0.0.1:9292",
  volumev3: "http://127.0.0.1:8776/v3/%(project_id)s",
  "load-balancer": "http://127.0.0.1:9876",
};

async function asAdministrator() {
  const inDefault = { name: "admin", domain: { id: "default" } };
  const auth = {
    identity: { methods: ["password"], password: { user: { ...inDefault, password: "admin" } } },
    scope: { project: inDefault },
  };
  const signedIn = await send("POST", `${authUrl}/v3/auth/tokens`, { auth });
  const token = signedIn.headers.get("x-subject-token");
  async function call(method, url, body) {
    const answer = await send(method, url, body, token);
    if (answer.status >= 300) throw new Error(`${method} ${url}: ${JSON.stringify(answer)}`);
    return answer.body;
  }
  const [demo] = (await call("GET", `${authUrl}/v3/projects?name=demo`)).projects;
  return { token, call, demo, volumeUrl: urls.volumev3.replace("%(project_id)s", signedIn.body.token.project.id) };
}

/**
 * Sets limits of the tests' project, by the service's own names for them. They last until they are set again. Cinder
 * may refuse one below what is in use, as Nova would without force.
 */
export async function setQuota(service, limits) {
  const { call, demo, volumeUrl } = await asAdministrator();
  const [url, key] = {
    compute: [`${urls.compute}/os-quota-sets`, "quota_set"],
    network: [`${urls.network}/v2.0/quotas`, "quota"],
    volume: [`${volumeUrl}/os-quota-sets`, "quota_set"],
    "load-balancer": [`${urls["load-balancer"]}/v2/lbaas/quotas`, "quota"],
  }[service];
  await call("PUT", `${url}/${demo.id}`, { [key]: { ...limits, ...(service === "compute" && { force: true }) } });
}

/** Gives the cloud what the fake one starts with, unless it has that from an earlier run. */
export async function furnish() {
  const { token, call, demo, volumeUrl } = await asAdministrator();
  if (demo) return;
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
  for (const role of [roles[0].id, await keystone("role", { name: "load-balancer_member" })])
    await call("PUT", `${authUrl}/v3/projects/${project_id}/users/${userId}/roles/${role}`);

  await call("POST", `${volumeUrl}/types`, { volume_type: { name: "ssd" } });
  for (const name of ["a", "b"]) {
    const zone = { aggregate: { name, availability_zone: name } };
    const { aggregate } = await call("POST", `${urls.compute}/os-aggregates`, zone);
    await call("POST", `${urls.compute}/os-aggregates/${aggregate.id}/action`, { add_host: { host: name } });
  }

  const size = { vcpus: 1, ram: 512, disk: 1 };
  await nova("flavor", { name: "small", ...size });
  await nova("flavor", { name: "large", ...size, vcpus: 2, ram: 1024 });
  await nova("flavor", { name: "diskless", ...size, disk: 0 });
  const unplaceable = await nova("flavor", { name: "unplaceable", ...size });
  await call("POST", `${urls.compute}/flavors/${unplaceable}/os-extra_specs`, {
    extra_specs: { "trait:HW_GPU_API_VULKAN": "required" },
  });

  for (const name of ["debian", "debian-next"]) {
    const image = await call("POST", `${urls.image}/v2/images`, {
      name,
      visibility: "public",
      disk_format: "raw",
      container_format: "bare",
    });
    const headers = { "x-auth-token": token, "content-type": "application/octet-stream" };
    await fetch(`${urls.image}/v2/images/${image.id}/file`, { method: "PUT", headers, body: "no guest boots" });
  }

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

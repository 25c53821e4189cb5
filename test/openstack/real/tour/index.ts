import { openProject } from "../../project.ts";
import { tourBalancers } from "./balancers.ts";
import { tourLogins } from "./logins.ts";
import { tourNetworks } from "./networks.ts";
import { tourServers } from "./servers.ts";
import { tourVolumes } from "./volumes.ts";

export const tours = {
  logins: tourLogins,
  networks: tourNetworks,
  servers: tourServers,
  volumes: tourVolumes,
  balancers: tourBalancers,
};

/** A tour makes the calls that the fake cloud knows, rightly and wrongly. Returns the answers, by what was asked. */
export async function answersTo(tour, { authUrl, setQuota }) {
  const [project, answers] = [await openProject(authUrl), {}];
  const services = {
    keystone: "identity",
    nova: "compute",
    neutron: "network",
    glance: "image",
    cinder: "volume",
    octavia: "load-balancer",
  };
  const callers = Object.entries(services).map(([name, service]) => [
    name,
    async (what, ...call) => (answers[what] = await project.call(service, ...call)).body,
  ]);

  async function withNoRoom(service, quota, usual, work) {
    await setQuota(service, { [quota]: 0 });
    await work().finally(() => setQuota(service, { [quota]: usual }));
  }
  const idOf = (items, wanted) => items.find(({ name }) => name === wanted).id;
  await tour({ ...Object.fromEntries(callers), authUrl, project, answers, withNoRoom, idOf });
  return answers;
}

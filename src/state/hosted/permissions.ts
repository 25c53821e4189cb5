import type { KubeClient } from "../../clients/kube/client.ts";
import { pluralOf } from "../../clients/kube/objects.ts";
import { groupBy } from "../../group-by.ts";
import type { OwnExposure } from "../../spec/cluster.ts";
import type { Problem } from "../problem.ts";
import { hostedKinds, type Place } from "./place.ts";

interface Permission {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
}

const allOf = (group: string, resource: string, verbs = "get list create patch delete"): Permission[] =>
  verbs.split(" ").map((verb) => ({ verb, group, resource }));

const routing = {
  "gateway-api": { group: "gateway.networking.k8s.io", written: ["tlsroutes"], read: ["gateways"] },
  istio: {
    group: "networking.istio.io",
    written: ["gateways", "virtualservices", "destinationrules"],
    read: ["envoyfilters"],
  },
};

/** In the cluster's namespace. */
const neededFor = (via: OwnExposure["via"]): Permission[] => [
  ...Object.entries(hostedKinds).flatMap(([kind, apiVersion]) =>
    allOf(apiVersion.replace(/\/?v1$/, ""), pluralOf(kind)),
  ),
  ...allOf("", "secrets", "update"),
  ...allOf("coordination.k8s.io", "leases", "get create update delete"),
  ...["get", "create"].map((verb) => ({ verb, group: "", resource: "pods", subresource: "portforward" })),
  { verb: "get", group: "", resource: "pods", subresource: "log" },
  ...routing[via].written.flatMap((resource) => allOf(routing[via].group, resource, "get create update delete")),
];

/** A name can be held by a route in any namespace. */
const neededEverywhereFor = (via: OwnExposure["via"]): Permission[] =>
  [...routing[via].written, ...routing[via].read].flatMap((resource) => allOf(routing[via].group, resource, "list"));

async function may(hosting: KubeClient, resourceAttributes: Permission & { namespace?: string }): Promise<boolean> {
  const path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
  const body = { spec: { resourceAttributes } };
  return (await hosting.send<{ status: { allowed: boolean } }>({ method: "POST", path, body })).status.allowed;
}

/** All that the kubeconfig's user lacks, so that one round of fixes is enough. */
export async function permissionProblems(
  hosting: KubeClient,
  { namespace }: Place,
  via: OwnExposure["via"],
  makesNamespace: boolean,
): Promise<Problem[]> {
  const lacking = async (needed: readonly Permission[], within?: string): Promise<string[]> => {
    const where = within === undefined ? {} : { namespace: within };
    if (await may(hosting, { ...where, verb: "*", group: "*", resource: "*" })) return [];
    const answers = await Promise.all(needed.map((permission) => may(hosting, { ...where, ...permission })));
    const byResource = groupBy(
      needed.filter((_, index) => !answers[index]),
      ({ resource, subresource }) => (subresource ? `${resource}/${subresource}` : resource),
    );
    return [...byResource].map(
      ([resource, own]) => `${own.map(({ verb }) => verb).join(", ")} ${resource} in ${within ?? "the whole cluster"}`,
    );
  };
  const found = await Promise.all([
    lacking([...(makesNamespace ? allOf("", "namespaces", "create patch") : []), ...neededEverywhereFor(via)]),
    lacking(neededFor(via), namespace),
  ]);
  return found.flat().map((what) => ({
    message: `the hosting cluster does not let you ${what}`,
    hint: "docs/hosted.md lists the permissions that keeladm needs.",
  }));
}

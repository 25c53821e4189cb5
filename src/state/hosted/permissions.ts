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

const routeKinds = {
  "gateway-api": allOf("gateway.networking.k8s.io", "tlsroutes"),
  istio: ["gateways", "virtualservices", "destinationrules"].flatMap((resource) =>
    allOf("networking.istio.io", resource),
  ),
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
  ...routeKinds[via],
];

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
  const problem = (what: string): Problem => ({
    message: `the hosting cluster does not let you ${what}`,
    hint: "docs/hosted.md lists the permissions that keeladm needs.",
  });
  const forNamespace =
    makesNamespace && !(await may(hosting, { verb: "create", group: "", resource: "namespaces" }))
      ? [problem(`create the namespace ${namespace}`)]
      : [];
  if (await may(hosting, { namespace, verb: "*", group: "*", resource: "*" })) return forNamespace;
  const needed = neededFor(via);
  const answers = await Promise.all(needed.map((permission) => may(hosting, { namespace, ...permission })));
  const lacking = groupBy(
    needed.filter((_, index) => !answers[index]),
    ({ resource, subresource }) => (subresource ? `${resource}/${subresource}` : resource),
  );
  return [
    ...forNamespace,
    ...[...lacking].map(([resource, own]) =>
      problem(`${own.map(({ verb }) => verb).join(", ")} ${resource} in ${namespace}`),
    ),
  ];
}

import { hasStatus } from "../../../clients/http.ts";
import type { KubeClient } from "../../../clients/kube/client.ts";
import { pluralOf } from "../../../clients/kube/objects.ts";
import { allFinished } from "../../../wait.ts";
import type { Run, Via } from "./exposure.ts";
import { collectionOf, kinds, kindsOf, type Kind, type RoutingObject, type Survey } from "./kinds.ts";

interface Discovery {
  readonly resources?: readonly { readonly name: string }[];
}

export interface Purpose {
  /** Default: both ways. The other way is still looked at for leftovers, as far as the user may. */
  readonly via?: Via | undefined;
  /** Also reads what is needed to choose a listener and to see which names are taken. */
  readonly toWrite: boolean;
}

/** The best `apiVersion` at which the cluster serves a kind. Anyone may ask this, with no permission on the kind. */
export async function servedVersion(client: KubeClient, kind: Kind): Promise<string | undefined> {
  for (const version of kind.versions) {
    const discovery = await client.get<Discovery>(`/apis/${kind.group}/${version}`);
    if (discovery?.resources?.some(({ name }) => name === pluralOf(kind.kind))) return `${kind.group}/${version}`;
  }
  return undefined;
}

/** In all namespaces: a name can be held in any, and an old filter can lie in any. */
export async function survey(client: KubeClient, { via, toWrite }: Purpose, report: Run["report"]): Promise<Survey> {
  const served = new Map<Kind, string>();
  const read = async (kind: Kind): Promise<RoutingObject[]> => {
    const apiVersion = await servedVersion(client, kind);
    if (apiVersion === undefined) return [];
    served.set(kind, apiVersion);
    try {
      return (await client.list(collectionOf(apiVersion, kind), withoutBookkeeping)).items;
    } catch (error) {
      if (hasStatus(error, 404)) return [];
      const essential = (via ?? kind.via) === kind.via && (!kind.readOnly || kind === kinds.gateway);
      if (essential || !hasStatus(error, 403)) throw error;
      report({
        type: "warning",
        text: `you may not list ${pluralOf(kind.kind)}.${kind.group}, so they were passed over`,
      });
      return [];
    }
  };
  const wanted = kindsOf(undefined).filter((kind) => !kind.readOnly || (toWrite && kind.via === via));
  return { objects: (await allFinished(wanted.map(read))).flat(), served };
}

/** `managedFields` is often most of an object, and an update that leaves it out keeps it. */
function withoutBookkeeping(object: RoutingObject & { metadata: { managedFields?: unknown } }): RoutingObject {
  delete object.metadata.managedFields;
  return object;
}

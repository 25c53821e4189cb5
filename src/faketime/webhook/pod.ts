import { isTree } from "../../spec/reading/tree.ts";

export interface Named {
  name: string;
  [field: string]: unknown;
}

export interface AdmittedContainer extends Named {
  command?: string[];
  env?: (Named & { value?: string })[];
  volumeMounts?: Named[];
}

/** A pod as the API server sent it, with every field but `metadata.managedFields`. Only the commonest are typed. */
export interface AdmittedPod {
  metadata: { labels?: Record<string, string>; annotations?: Record<string, string>; [field: string]: unknown };
  spec: {
    containers: AdmittedContainer[];
    initContainers?: AdmittedContainer[];
    volumes?: Named[];
    nodeSelector?: Record<string, string>;
    [field: string]: unknown;
  };
  [field: string]: unknown;
}

type Check = (value: unknown) => boolean;

// Go writes an empty list or map as null.
const isAbsent: Check = (value) => value === undefined || value === null;
const isText: Check = (value) => typeof value === "string";
const isListOf = (value: unknown, check: Check): boolean =>
  isAbsent(value) || (Array.isArray(value) && value.every(check));
const isTextMap: Check = (value) => isAbsent(value) || (isTree(value) && Object.values(value).every(isText));
const isNamed = (value: unknown): value is Named => isTree(value) && isText(value.name);
const isVariable: Check = (value) => isNamed(value) && (isAbsent(value.value) || isText(value.value));
const isContainer: Check = (value) =>
  isNamed(value) &&
  isListOf(value.command, isText) &&
  isListOf(value.env, isVariable) &&
  isListOf(value.volumeMounts, isNamed);

/** Checked by hand, since a schema library would copy each pod and double the cost of a review. */
export function isPod(value: unknown): value is AdmittedPod {
  if (!isTree(value) || !isTree(value.metadata) || !isTree(value.spec)) return false;
  const { metadata, spec } = value;
  return (
    isTextMap(metadata.labels) &&
    isTextMap(metadata.annotations) &&
    isTextMap(spec.nodeSelector) &&
    Array.isArray(spec.containers) &&
    spec.containers.every(isContainer) &&
    isListOf(spec.initContainers, isContainer) &&
    isListOf(spec.volumes, isNamed)
  );
}

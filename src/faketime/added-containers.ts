import { isTree } from "../spec/reading/tree.ts";
import type { PodPrograms } from "./built-files.ts";
import { appName } from "./names.ts";
import type { AdmittedContainer, AdmittedPod } from "./webhook/pod.ts";

/** Any image with sh, base64 and gzip will do. */
export const defaultInitImage = "busybox:1.37";

const programsFolder = `/${appName}`;
export const preloadPath = `${programsFolder}/preload.so`;
export const shiftPath = `${programsFolder}/shift`;
export const programsMount = { name: appName, mountPath: programsFolder, readOnly: true };

export const unpackerName = appName;
export const watcherName = `${appName}-watch`;

const nobody = 65534;
export const restrictedContext = (runAsUser: number = nobody): object => ({
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  seccompProfile: { type: "RuntimeDefault" },
  capabilities: { drop: ["ALL"] },
  runAsNonRoot: true,
  runAsUser,
});

const fieldOf = (object: unknown, name: string): unknown => (isTree(object) ? object[name] : undefined);

/** A cluster may allow only certain user ids, and the pod's own is one of them. */
function userOf({ spec }: AdmittedPod): number | undefined {
  const user = fieldOf(spec.containers[0]?.securityContext, "runAsUser") ?? fieldOf(spec.securityContext, "runAsUser");
  return typeof user === "number" && user > 0 ? user : undefined;
}

/** An init container that asks what another container asks adds nothing to the pod's total, and fits its LimitRange. */
function resourcesLike(container: AdmittedContainer | undefined): object {
  const amounts = (kind: string): object | undefined => {
    const asked = fieldOf(container?.resources, kind);
    const [cpu, memory] = [fieldOf(asked, "cpu"), fieldOf(asked, "memory")];
    return cpu === undefined && memory === undefined ? undefined : { cpu, memory };
  };
  const [requests, limits] = [amounts("requests"), amounts("limits")];
  return (requests ?? limits)
    ? { requests, limits }
    : { requests: { cpu: "10m", memory: "16Mi" }, limits: { cpu: "500m", memory: "64Mi" } };
}

const unpack = (variable: string, file: string): string =>
  `echo "$${variable}" | base64 -d | gzip -d >${file}; chmod 755 ${file}`;
const unpackPreload = unpack("PRELOAD", "preload.so");
const unpackBoth = `${unpackPreload}; ${unpack("SHIFT", "shift")}`;

/** The programs come in its environment, so the pod needs no special image and nothing else in the cluster. */
export function unpacker(
  pod: AdmittedPod,
  image: string,
  programs: PodPrograms,
  withShift: boolean,
): AdmittedContainer {
  const env = [{ name: "PRELOAD", value: programs.preload }];
  if (withShift) env.push({ name: "SHIFT", value: programs.shift });
  return {
    name: unpackerName,
    image,
    imagePullPolicy: "IfNotPresent",
    command: ["sh", "-ec", withShift ? unpackBoth : unpackPreload],
    workingDir: programsFolder,
    env,
    volumeMounts: [{ name: appName, mountPath: programsFolder }],
    resources: resourcesLike(pod.spec.containers[0]),
    securityContext: restrictedContext(userOf(pod)),
  };
}

/** An init container that keeps running: it starts before the others, and does not keep a Job from ending. */
export function watcher(image: string): AdmittedContainer {
  const amounts = { cpu: "100m", memory: "32Mi" };
  return {
    name: watcherName,
    image,
    imagePullPolicy: "IfNotPresent",
    restartPolicy: "Always",
    command: [shiftPath, "watch"],
    volumeMounts: [{ ...programsMount }],
    resources: { requests: { ...amounts }, limits: amounts },
    securityContext: {
      ...restrictedContext(0),
      runAsNonRoot: false,
      // The second lets it read /proc for processes of other users.
      capabilities: { drop: ["ALL"], add: ["SYS_PTRACE", "DAC_OVERRIDE"] },
    },
  };
}

import type { AdmittedPod } from "./pod.ts";

export interface AdmissionContext {
  /** From the request, since a new pod need not name its own. */
  readonly namespace: string;
  /** If true, the pod will not be stored, and a plugin must change nothing else. */
  readonly dryRun: boolean;
  /** Shown to whoever creates the pod. Kubernetes may cut it at 120 characters. */
  warn(text: string): void;
}

export interface AdmissionPlugin {
  /** Names it in messages and metrics. */
  readonly name: string;
  /** What becomes of the pod if `mutate` throws or takes too long. `admit` drops only this plugin's edits. */
  readonly onFailure: "admit" | "deny";
  /** Edits a copy of the pod, as the plugins before it left it. It may be called again on its own result. */
  mutate(pod: AdmittedPod, context: AdmissionContext): void | Promise<void>;
}

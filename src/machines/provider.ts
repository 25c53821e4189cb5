import type { SshTarget } from "../host/ssh-arguments.ts";

export interface Machine extends SshTarget {
  readonly pool: string;
  /** The node's name, where the file or the provider gives one. */
  readonly name?: string | undefined;
  readonly privateAddress?: string | undefined;
  /** A server that keeladm did not make always counts as running. Until a machine runs, its address means nothing. */
  readonly state: "running" | "stopped" | "absent";
  /** The provider made it, and the file no longer asks for it. */
  readonly surplus?: boolean;
}

/** Where one cluster's machines come from. It knows nothing of Kubernetes. */
export interface MachineProvider {
  list(): Promise<Machine[]>;
  /** Makes or boots the machine, and returns once its sshd answers. */
  start(machine: Machine): Promise<void>;
  /** Does nothing for a machine that the provider did not make. */
  delete(name: string): Promise<void>;
}

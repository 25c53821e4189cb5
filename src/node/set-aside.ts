import { shell } from "../clients/host/shell.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { nodePaths } from "./paths.ts";
import setAsideText from "./scripts/set-aside.sh";

// Shell for safety rule 8: what may be the last copy is set aside, and not deleted.

type Occasion = "rejoin" | "restore" | "recovery" | "creation";

/** For `date`, in the names of the copies. */
export const timeFormat = "+%Y%m%dT%H%M%S.%NZ";

export const setAsideFunctions: string = shell(setAsideText, {
  state_dir: nodePaths.state,
  time_format: timeFormat,
  etcd_data: kubeadmPaths.etcdData,
  snapshots_dir: nodePaths.snapshots,
  pki_dir: kubeadmPaths.pki,
  kubernetes_dir: kubeadmPaths.root,
});

export const copyEtcdAside = (occasion: Occasion): string => `${setAsideFunctions}copy_etcd_aside ${occasion}`;

export const setSnapshotsAside = (occasion: Occasion): string => `${setAsideFunctions}set_snapshots_aside ${occasion}`;

/** Takes the file's path. */
export const setFileAside = (occasion: Occasion): string =>
  `${setAsideFunctions}aside "\${1##*/}" ${occasion} mv -- "$1"`;

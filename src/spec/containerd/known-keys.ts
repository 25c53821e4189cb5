// What containerd 1.6 to 2.3 know. A later one knows more, so only a near miss is refused here, and the host's own containerd judges the rest.
import { distance } from "fastest-levenshtein";
import {
  inCri,
  inHandler,
  inImages,
  inRuntime,
  inVersion,
  inVersion3,
  startsWith,
  streamingKeys,
  words,
  type Keys,
} from "./settings.ts";

/** containerd hands these to the shim unread, so its own check passes any name. */
export const runcOptions: Keys = words(`BinaryName CriuImagePath CriuPath CriuWorkPath IoGid IoUid NoNewKeyring
  NoPivotRoot Root ShimCgroup SystemdCgroup`);

export const topKeys: Keys = words(`cgroup debug disabled_plugins grpc imports metrics oom_score plugin_dir plugins
  proxy_plugins required_plugins root state stream_processors temp timeouts ttrpc version`);

const plugins = words(`grpc.v1.cri cri.v1.runtime cri.v1.images gc.v1.scheduler internal.v1.opt internal.v1.restart
  metadata.v1.bolt monitor.v1.cgroups monitor.task.v1.cgroups monitor.container.v1.restart nri.v1.nri runtime.v1.linux
  runtime.v2.task service.v1.diff-service service.v1.tasks-service snapshotter.v1.overlayfs transfer.v1.local`);

const tables: readonly (readonly [table: Keys, keys: Keys])[] = [
  [[], topKeys],
  [["debug"], words("address format gid level log_trace_id uid")],
  [["metrics"], words("address grpc_histogram")],
  [["plugins"], plugins.map((name) => `io.containerd.${name}`)],
  [inCri(), streamingKeys],
  [
    inRuntime(),
    words(`cdi_spec_dirs cni containerd device_ownership_from_security_context disable_apparmor disable_cgroup
      disable_hugetlb_controller disable_proc_mount drain_exec_sync_io_timeout enable_cdi enable_criu enable_selinux
      enable_unprivileged_icmp enable_unprivileged_ports ignore_deprecation_warnings ignore_image_defined_volumes
      max_container_log_line_size netns_mounts_under_state_dir restrict_oom_score_adj selinux_category_range
      stats_collect_period stats_retention_period systemd_cgroup tolerate_missing_hugetlb_controller unset_seccomp_profile`),
  ],
  [
    inRuntime("cni"),
    words("bin_dir bin_dirs conf_dir conf_template ip_pref max_conf_num setup_serially use_internal_loopback"),
  ],
  [
    inRuntime("containerd"),
    words(`default_runtime default_runtime_name ignore_blockio_not_enabled_errors ignore_rdt_not_enabled_errors no_pivot
      runtimes untrusted_workload_runtime`),
  ],
  [
    inHandler(),
    words(`base_runtime_spec cgroup_writable cni_conf_dir cni_max_conf_num container_annotations io_type options
      pod_annotations privileged_without_host_devices privileged_without_host_devices_all_devices_allowed runtime_engine
      runtime_path runtime_root runtime_type sandboxer snapshotter`),
  ],
  [inHandler("options"), runcOptions],
  [
    inImages(),
    words(`concurrent_layer_fetch_buffer disable_snapshot_annotations discard_unpacked_layers image_decryption
      image_pull_progress_timeout image_pull_with_sync_fs max_concurrent_downloads pinned_images registry
      runtime_platforms snapshotter stats_collect_period use_local_image_pull`),
  ],
  [inImages("registry"), words("auths config_path configs headers mirrors")],
  [inImages("pinned_images"), ["sandbox"]],
];

/** In the names of versions 2 and 3. */
const known: readonly Keys[] = tables
  .flatMap(([table, keys]) => keys.map((key) => [...table, key]))
  .flatMap((keys) => [keys, inVersion(2, inVersion3(keys))]);

const plain = (key: string): string => key.slice(0, 80).toLowerCase().replaceAll(/[_-]/g, "");

/** The first of `keys` that is nearly a known one, and that one. */
export function misspelling(keys: Keys): { readonly depth: number; readonly meant: string } | undefined {
  for (const [depth, key] of keys.entries()) {
    const siblings = known.flatMap((each) => (startsWith(keys, each.slice(0, depth)) ? (each[depth] ?? []) : []));
    if (siblings.includes(key) || siblings.includes("*")) continue;
    const away = (other: string): number => distance(plain(key), plain(other));
    const [meant] = siblings
      .filter((other) => away(other) <= (key.length > 6 ? 2 : 1))
      .sort((a, b) => away(a) - away(b));
    return meant === undefined ? undefined : { depth, meant };
  }
  return undefined;
}

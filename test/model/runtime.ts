/** The facts of a server that has a container runtime which suits Kubernetes. */
export const readyRuntime = () => ({
  unitFiles: ["containerd.service", "kubelet.service"],
  containerdVersion: "2.3.4",
  containerd: {
    paths: ["/etc/containerd/config.toml"],
    isOwn: false,
    servesKubernetes: true,
    cgroupDriver: "systemd",
    cniFolder: "/opt/cni/bin",
    readsRegistries: true,
    hasOwnRegistries: false,
    values: {},
  },
  writtenSettings: [],
  containerdRestartDue: false,
  cniFolders: ["/opt/cni/bin"],
  cgroupV1: false,
  runsResolved: true,
  kubeletUnit: { foreignPath: undefined, overrides: [], flags: {} },
  packagedPrograms: [],
});

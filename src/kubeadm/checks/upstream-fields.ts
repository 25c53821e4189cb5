// The fields of the upstream objects that a file can hold, from Kubernetes 1.32 to the newest that keeladm knows.

export type Shape =
  | "boolean"
  | "integer"
  | "number"
  | "text"
  | "duration"
  | "quantity"
  /** Its inside is not checked. */
  | "any"
  | { readonly oneOf: readonly string[] }
  | { readonly listOf: Shape }
  | { readonly mapOf: Shape }
  | { readonly fields: ReadonlyMap<string, Field> };

export interface Field {
  readonly shape: Shape;
  /** The first minor version that has it. */
  readonly since: number;
}

/** Each row is a shape and the names that have it. `name@33` came with Kubernetes 1.33. */
function object(...rows: readonly (readonly [Shape, string])[]): Shape {
  const fields = rows.flatMap(([shape, names]) =>
    names.split(/\s+/).map((word): [string, Field] => {
      const [name = "", since = 0] = word.split("@");
      return [name, { shape, since: Number(since) }];
    }),
  );
  return { fields: new Map(fields) };
}

const oneOf = (words: string): Shape => ({ oneOf: words.split(" ") });
const texts: Shape = { listOf: "text" };
const gates: Shape = { mapOf: "boolean" };

const logging = object(
  ["text", "format"],
  ["integer", "verbosity"],
  ["any", "flushFrequency"],
  [{ listOf: object(["text", "filePattern"], ["integer", "verbosity"]) }, "vmodule"],
  [object([object(["boolean", "splitStream"], ["quantity", "infoBufferSize"]), "text json"]), "options"],
);

export const kubeletFields = object(
  [
    "boolean",
    `cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach enableDebugFlagsHandler
    enableDebuggingHandlers enableProfilingHandler enableServer enableSystemLogHandler enableSystemLogQuery failCgroupV1
    failSwapOn kernelMemcgNotification localStorageCapacityIsolation makeIPTablesUtilChains
    mergeDefaultEvictionSettings@33 protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault
    serializeImagePulls serverTLSBootstrap singleProcessOOMKill`,
  ],
  [
    "integer",
    `containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS evictionMaxPodGracePeriod healthzPort
    imageGCHighThresholdPercent imageGCLowThresholdPercent iptablesDropBit iptablesMasqueradeBit kubeAPIBurst kubeAPIQPS
    maxOpenFiles maxParallelImagePulls maxPods nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj podPidsLimit
    podsPerCore port readOnlyPort registryBurst registryPullQPS`,
  ],
  ["number", "memoryThrottlingFactor"],
  [
    "text",
    `address apiVersion cgroupRoot clusterDomain containerLogMaxSize containerRuntimeEndpoint contentType
    healthzBindAddress imagePullCredentialsVerificationPolicy@33 imageServiceEndpoint kind kubeReservedCgroup
    kubeletCgroups memoryReservationPolicy@36 podCIDR podLogsDir providerID reservedSystemCPUs resolvConf
    showHiddenMetricsForVersion staticPodPath staticPodURL systemCgroups systemReservedCgroup tlsCertFile tlsMinVersion
    tlsPrivateKeyFile volumePluginDir`,
  ],
  [
    "duration",
    `containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod evictionPressureTransitionPeriod
    fileCheckFrequency httpCheckFrequency imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency
    nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods
    streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod`,
  ],
  [oneOf("systemd cgroupfs"), "cgroupDriver"],
  [oneOf("Get Cache Watch"), "configMapAndSecretChangeDetectionStrategy"],
  [oneOf("none static"), "cpuManagerPolicy"],
  [oneOf("promiscuous-bridge hairpin-veth none"), "hairpinMode"],
  [oneOf("None Static BestEffort"), "memoryManagerPolicy"],
  [oneOf("none best-effort restricted single-numa-node"), "topologyManagerPolicy"],
  [oneOf("container pod"), "topologyManagerScope"],
  [
    texts,
    "allowedUnsafeSysctls clusterDNS enforceNodeAllocatable preloadedImagesVerificationAllowlist@33 tlsCipherSuites",
  ],
  [{ listOf: "integer" }, "tlsCurvePreferences@36"],
  [
    { mapOf: "text" },
    `cpuManagerPolicyOptions defaultPodSysctls@37 evictionHard evictionMinimumReclaim evictionSoft evictionSoftGracePeriod
    kubeReserved qosReserved systemReserved topologyManagerPolicyOptions`,
  ],
  [{ mapOf: texts }, "staticPodURLHeader"],
  [gates, "featureGates"],
  [logging, "logging"],
  [
    object(
      [object(["text", "clientCAFile"]), "x509"],
      [object(["boolean", "enabled"], ["duration", "cacheTTL"]), "webhook"],
      [object(["boolean", "enabled"]), "anonymous"],
    ),
    "authentication",
  ],
  [
    object(
      [oneOf("Webhook AlwaysAllow"), "mode"],
      [object(["duration", "cacheAuthorizedTTL cacheUnauthorizedTTL"]), "webhook"],
    ),
    "authorization",
  ],
  [object(["duration", "maxContainerRestartPeriod"]), "crashLoopBackOff"],
  [object([oneOf("NoSwap LimitedSwap"), "swapBehavior"]), "memorySwap"],
  [{ listOf: object(["text", "key value effect"], ["any", "timeAdded"]) }, "registerWithTaints"],
  [{ listOf: object(["integer", "numaNode"], [{ mapOf: "quantity" }, "limits"]) }, "reservedMemory"],
  [{ listOf: object(["integer", "priority shutdownGracePeriodSeconds"]) }, "shutdownGracePeriodByPodPriority"],
  [object(["text", "endpoint"], ["integer", "samplingRatePerMillion"]), "tracing"],
  [object(["integer", "idsPerPod"]), "userNamespaces@33"],
);

const syncPeriods = ["duration", "syncPeriod minSyncPeriod"] as const;
const masquerading = [syncPeriods, ["integer", "masqueradeBit"], ["boolean", "masqueradeAll"]] as const;

export const kubeProxyFields = object(
  ["boolean", "bindAddressHardFail enableProfiling windowsRunAsService"],
  ["integer", "oomScoreAdj"],
  [
    "text",
    `apiVersion bindAddress clusterCIDR detectLocalMode healthzBindAddress hostnameOverride kind metricsBindAddress
    portRange showHiddenMetricsForVersion`,
  ],
  ["duration", "configSyncPeriod"],
  [oneOf("nftables iptables ipvs"), "mode"],
  [texts, "nodePortAddresses"],
  [gates, "featureGates"],
  [logging, "logging"],
  [
    object(["text", "kubeconfig acceptContentTypes contentType"], ["number", "qps"], ["integer", "burst"]),
    "clientConnection",
  ],
  [
    object(
      ["integer", "maxPerCore min"],
      ["boolean", "tcpBeLiberal"],
      ["duration", "tcpEstablishedTimeout tcpCloseWaitTimeout udpTimeout udpStreamTimeout"],
    ),
    "conntrack",
  ],
  [object(["text", "bridgeInterface interfaceNamePrefix"]), "detectLocal"],
  [object(...masquerading, ["boolean", "localhostNodePorts"]), "iptables"],
  [object(...masquerading), "nftables"],
  [
    object(
      syncPeriods,
      ["duration", "tcpTimeout tcpFinTimeout udpTimeout"],
      ["text", "scheduler"],
      [texts, "excludeCIDRs"],
      ["boolean", "strictARP"],
    ),
    "ipvs",
  ],
  ["any", "winkernel"],
);

const image = ["text", "imageRepository imageTag"] as const;
const program = [
  [{ listOf: object(["text", "name value"]) }, "extraArgs"],
  [{ listOf: object(["text", "name value"], ["any", "valueFrom"]) }, "extraEnvs"],
] as const;
const volume = object(
  ["text", "name hostPath mountPath"],
  ["boolean", "readOnly"],
  [oneOf("DirectoryOrCreate Directory FileOrCreate File Socket CharDevice BlockDevice"), "pathType"],
);
const component = [...program, [{ listOf: volume }, "extraVolumes"]] as const;

export const clusterFields = object(
  ["text", "apiVersion certificatesDir clusterName controlPlaneEndpoint imageRepository kind kubernetesVersion"],
  ["duration", "caCertificateValidityPeriod certificateValidityPeriod"],
  [oneOf("ECDSA-P256 ECDSA-P384 RSA-2048 RSA-3072 RSA-4096"), "encryptionAlgorithm"],
  [gates, "featureGates"],
  [object(...component, [texts, "certSANs"]), "apiServer"],
  [object(...component), "controllerManager scheduler"],
  [object(image, ["boolean", "disabled"]), "dns"],
  [
    object(
      [object(image, ...program, ["text", "dataDir"], [texts, "serverCertSANs peerCertSANs"]), "local"],
      ["any", "external"],
    ),
    "etcd",
  ],
  [object(["text", "dnsDomain podSubnet serviceSubnet"]), "networking"],
  [object(["boolean", "disabled"]), "proxy"],
);

export const limits = {
  fileBytes: 1024 * 1024,
  nesting: 32,
  /** Keys and values as they are written: thirty for each host of the largest cluster. */
  writtenValues: 150_000,
  /** Keys and values, and their text, are counted with aliases expanded, which is what stops an alias bomb. */
  values: 300_000,
  characters: 8_000_000,
  /** The most nodes that Kubernetes itself supports. */
  hosts: 5000,
  /** Local hosts share one /24. */
  localHosts: 200,
  problemsShown: 50,
  /** Each of a pool's files and hooks. */
  poolFileBytes: 16 * 1024 * 1024,
  planBytes: 64 * 1024 * 1024,
  manifestBytes: 16 * 1024 * 1024,
  kubeadmOutputBytes: 16 * 1024 * 1024,
} as const;

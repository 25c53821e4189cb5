export const limits = {
  fileBytes: 1024 * 1024,
  nesting: 32,
  /** Counted with aliases expanded, which is what stops an alias bomb. */
  values: 200_000,
  /** The most nodes that Kubernetes itself supports. */
  hosts: 5000,
  /** Local hosts share one /24. */
  localHosts: 200,
  problemsShown: 50,
} as const;

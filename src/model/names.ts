import manifest from "../../package.json" with { type: "json" };

export const VERSION: string = manifest.version;
export const DEFAULT_NAMESPACE = "setpoint-system";
export const FIELD_MANAGER = "setpoint";
export const HASH_KEY_SECRET = "setpoint-hash-key";

export const LABEL = {
  partOf: "applyset.kubernetes.io/part-of",
  setId: "applyset.kubernetes.io/id",
  sync: "setpoint.dev/sync",
  phase: "setpoint.dev/phase",
  attention: "setpoint.dev/attention",
  health: "setpoint.dev/health",
  definition: "setpoint.dev/definition",
  copyOf: "setpoint.dev/copy-of",
  agent: "setpoint.dev/agent",
  chartRender: "setpoint.dev/chart-render",
  /** "true" on a Secret that declares a cluster, and the cluster's name on a status. */
  cluster: "setpoint.dev/cluster",
  /** On an ApplySet's parent in another cluster: the id of the cluster whose agent writes the set. */
  home: "setpoint.dev/home",
} as const;

/** On the ConfigMaps that hold interpreted objects. */
export const COPY_LABELS = { [LABEL.definition]: "copy" } as const;
/** Selects definitions, and those copies. */
export const DECLARING_CONFIG_MAPS = `${LABEL.definition} in (true,copy)`;

export const ANNOTATION = {
  tooling: "applyset.kubernetes.io/tooling",
  kinds: "applyset.kubernetes.io/contains-group-kinds",
  namespaces: "applyset.kubernetes.io/additional-namespaces",
  lease: "setpoint.dev/lease",
  agent: "setpoint.dev/agent",
  clusterId: "setpoint.dev/cluster-id",
  leftClusters: "setpoint.dev/left-clusters",
  declaredBy: "setpoint.dev/declared-by",
  wasDeclaredBy: "setpoint.dev/was-declared-by",
  onRemoval: "setpoint.dev/on-removal",
  secretSpans: "setpoint.dev/secret-spans",
  syncedBy: "setpoint.dev/synced-by",
  renamedTo: "setpoint.dev/renamed-to",
  releaseName: "setpoint.dev/release-name",
  resync: "setpoint.dev/resync",
  refresh: "setpoint.dev/refresh",
  suspend: "setpoint.dev/suspend",
  suspendReason: "setpoint.dev/suspend-reason",
  suspendUntil: "setpoint.dev/suspend-until",
  rollback: "setpoint.dev/rollback",
  preview: "setpoint.dev/preview",
  pin: "setpoint.dev/pin",
  pinSettings: "setpoint.dev/pin-settings",
  pinUntilChange: "setpoint.dev/pin-until-change",
  promote: "setpoint.dev/promote",
  promoted: "setpoint.dev/promoted",
  promoteFrom: "setpoint.dev/promote-from",
  approvePrune: "setpoint.dev/approve-prune",
  approvePlan: "setpoint.dev/approve-plan",
  hash: "setpoint.dev/hash",
  deletionPolicy: "setpoint.dev/deletion-policy",
  reconcile: "setpoint.dev/reconcile",
  reconcileInterval: "setpoint.dev/reconcile-interval",
  recreate: "setpoint.dev/recreate",
  wave: "setpoint.dev/wave",
  dependsOn: "config.kubernetes.io/depends-on",
  hook: "setpoint.dev/hook",
  skipHooks: "setpoint.dev/skip-hooks",
  hookDeletePolicy: "setpoint.dev/hook-delete-policy",
  health: "setpoint.dev/health",
  restartOnConfigChange: "setpoint.dev/restart-on-config-change",
  configDigest: "setpoint.dev/config-digest",
  chartRelease: "setpoint.dev/chart-release",
  lastApplied: "kubectl.kubernetes.io/last-applied-configuration",
} as const;

/** These take the place of `onRemoval` on an orphan's status: a person has to decide, or its removal has begun. */
export const HELD = "held";
export const PRUNING = "pruning";

export function deleteHooksName(sync: string): string {
  return `${sync}-delete-hooks`;
}

export function statusName(sync: string): string {
  return `${sync}-status`;
}

/** Of the Secret with a sync's earlier settings. */
export function historyName(sync: string): string {
  return `setpoint-history-${sync}`;
}

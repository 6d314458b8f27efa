import type { Live } from "../../src/model/live.ts";
import { parseKindId } from "../../src/model/identity.ts";

export const SET_ID = "applyset-ours-v1";
const CLUSTER_SCOPED = /^(Namespace|CustomResourceDefinition|PersistentVolume)(\.|$)/;

/** What the agent knows of an ordinary member, such as `liveOf("Deployment.apps", "web")`, for the pure planners. */
export const liveOf = (kind: string, name: string, extra: Partial<Live> = {}): Live => ({
  ...parseKindId(kind),
  namespace: CLUSTER_SCOPED.test(kind) ? "" : "shop",
  name,
  uid: `uid-${kind}-${name}`,
  resourceVersion: "7",
  setId: SET_ID,
  hash: "applied",
  stamp: 1,
  markers: {},
  declaredMarkers: [],
  controller: undefined,
  tool: undefined,
  ownsFields: true,
  ownsHash: true,
  managers: [],
  ownsReplicas: false,
  scaler: undefined,
  ownsClusterIp: false,
  order: undefined,
  isInstallHook: false,
  hasFinalizers: false,
  terminating: undefined,
  ...extra,
});

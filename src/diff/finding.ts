import { omit } from "es-toolkit";
import type { Prediction } from "../hooks/deletion-plan.ts";
import type { Phase } from "../model/hooks.ts";
import type { ObjectRef } from "../model/identity.ts";
import { objectAt, type JsonObject } from "../model/json.ts";
import type { Manifest } from "../model/manifest.ts";
import { ANNOTATION, LABEL } from "../model/names.ts";
import type { DiffAction } from "./result.ts";

/** What would happen to one object. It holds secret values, also in its reason, so only `present` may show it. */
export interface Finding {
  readonly ref: ObjectRef;
  readonly action: DiffAction;
  readonly reason?: string | undefined;
  /** A hold that ends by itself, with no approval, once its cause has gone. */
  readonly isPassing?: boolean;
  /** When a hook runs. */
  readonly phase?: Phase;
  readonly manifest?: Manifest | undefined;
  readonly before?: JsonObject | undefined;
  readonly after?: JsonObject | undefined;
}

export const WHEN: Record<Phase, string> = {
  pre: "before the rest",
  sync: "among the rest",
  post: "after the rest",
  test: "as a test, once all is healthy",
  "pre-delete": "before its release is deleted",
  "post-delete": "after its release is deleted",
};

/** By name alone: what is saved of it does not tell which of its values are secret. */
export function deleteHookFinding({ phase, hook, isHeld }: Prediction): Finding {
  const reason = `it runs ${WHEN[phase]}${isHeld ? ", once nothing of that is held" : ""}`;
  return { ref: hook, action: "hook", phase, reason };
}

const SERVER_FIELDS = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp", "selfLink"];
const NOISY_ANNOTATIONS = [
  ANNOTATION.hash,
  ANNOTATION.secretSpans,
  ANNOTATION.lastApplied,
  "deprecated.daemonset.template.generation",
];

/** The object without what the server and Setpoint keep for themselves. */
export function withoutNoise(object: JsonObject): JsonObject {
  const section = (name: string, noise: string[]): JsonObject | undefined => {
    const rest = omit(objectAt(object, "metadata", name), noise);
    return Object.keys(rest).length > 0 ? rest : undefined;
  };
  const metadata = {
    ...omit(objectAt(object, "metadata"), SERVER_FIELDS),
    labels: section("labels", [LABEL.partOf]),
    annotations: section("annotations", NOISY_ANNOTATIONS),
  };
  return { ...omit(object, ["status"]), metadata };
}

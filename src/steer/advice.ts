import { sortBy, uniqBy } from "es-toolkit";
import { DEFAULT_NAMESPACE } from "../model/names.ts";
import { VERBS, type Notice, type Step } from "./notices/notice.ts";

export interface Advice {
  readonly command: string;
  readonly why: string;
}

/** How the reader reached the cluster, which a command for them has to repeat. */
export interface ClusterFlags {
  readonly namespace?: string | undefined;
  readonly context?: string | undefined;
  readonly kubeconfig?: string | undefined;
}

export function commandFor(words: readonly string[], flags: ClusterFlags): string {
  const namespace = flags.namespace === DEFAULT_NAMESPACE ? undefined : flags.namespace;
  return shellLine(["setpoint", ...words], { ...flags, namespace });
}

function shellLine(words: readonly string[], { namespace, context, kubeconfig }: ClusterFlags): string {
  const options = Object.entries({ "-n": namespace, "--context": context, "--kubeconfig": kubeconfig });
  return [...words, ...options.flatMap(([flag, value]) => (value === undefined ? [] : [flag, value]))]
    .map((word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
}

export function commandOf({ verb, args }: Step, flags: ClusterFlags): string {
  if (verb !== "findAgent") return commandFor([verb, ...args], flags);
  return shellLine(["kubectl", "get", "pods"], { ...flags, namespace: flags.namespace ?? DEFAULT_NAMESPACE });
}

/** The commands that answer the notices, the most pressing first. */
export function adviceFor(notices: readonly Notice[], flags: ClusterFlags): Advice[] {
  const steps = sortBy(
    notices.flatMap((it) => it.steps),
    [({ verb }) => VERBS.indexOf(verb)],
  );
  const advice = steps.map((it) => ({ command: commandOf(it, flags), why: it.why }));
  return uniqBy(advice, ({ command }) => command);
}

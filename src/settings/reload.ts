import { unwatchFile, watchFile } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { isEqual, omit, union } from "es-toolkit";
import { messageOf } from "../model/errors.ts";
import { readSettings } from "./file.ts";
import type { Settings } from "./schema.ts";

export type Reload = { readonly settings: Settings } | { readonly mistake: string };

/** The kubelet swaps a link above the file, and editors rename over it. Only polling by name sees both. */
const POLL_MS = 250;
/** A file that is written in steps may be valid, and mean something else, after the first. */
const QUIET_MS = 500;

const RELOADED = [
  "syncs",
  "defaults",
  "generators",
  "allowDefinitions",
  "clusters",
  "clusterNamespaces",
  "execPlugins",
  "tenants",
  "defaultServiceAccount",
  "removalDelay",
  "notifications",
  "forges",
  "webhooks",
];

/** Tells of each new content of the file, once it has stopped changing. The first may be what was read at the start. */
export function followSettings(file: string, onReload: (reload: Reload) => void, signal: AbortSignal): void {
  let changes = 0;
  let told: string | undefined;
  let lastGood: Version | undefined;
  const look = async (): Promise<void> => {
    const change = ++changes;
    await sleep(QUIET_MS, undefined, { signal });
    const stats = await stat(file).catch(() => undefined);
    // A pipe can be read only once.
    if (change !== changes || stats?.isFile() === false) return;
    const content = await readFile(file, "latin1").catch(messageOf);
    if (lastGood?.content === content) lastGood = { ...lastGood, inode: stats?.ino };
    if (content === told) return;
    const reload = await readSettings(file).then(
      (settings) => ({ settings }),
      (error: unknown) => ({ mistake: messageOf(error) }),
    );
    await sleep(POLL_MS, undefined, { signal });
    if (change !== changes) return;
    told = content;
    const next = "settings" in reload ? { ...reload, content, inode: stats?.ino } : undefined;
    const doubt = lastGood && doubtAbout(content, next, lastGood);
    if (doubt) return onReload({ mistake: `${file} ${doubt}` });
    lastGood = next ?? lastGood;
    onReload(reload);
  };
  const onStat = (): void => void look().catch(() => undefined);
  watchFile(file, { interval: POLL_MS, persistent: false }, onStat);
  signal.addEventListener("abort", () => unwatchFile(file, onStat));
  onStat();
}

function doubtAbout(content: string, next: Version | undefined, before: Version): string | undefined {
  // A full disk or a broken copy leaves a file that may well be valid, with `path: apps` for `path: apps/shop`.
  const isStart = before.content.startsWith(content);
  if (isStart && /[^\r\n]$/.test(content) && /^[^\r\n]/.test(before.content.slice(content.length)))
    return "breaks off in the middle of a line. If that is meant, end it with a line break";
  // A writer that stalls or dies between two lines may not have reached `prune: false`, or a sync that would be retired.
  if (isStart && next && next.inode === before.inode && !onlyOrphans(next.settings, before.settings))
    return "has only lost its last lines, as if half written. If that is meant, end it with a new comment";
  return undefined;
}

/** What a running agent takes of new settings, and the keys that it cannot follow. */
export function reloaded(running: Settings, next: Settings): { settings: Settings; fixedKeys: string[] } {
  const [before, after] = [new Map(Object.entries(running)), new Map(Object.entries(next))];
  const fixedKeys = union([...before.keys()], [...after.keys()]).filter(
    (key) => !RELOADED.includes(key) && !isEqual(before.get(key), after.get(key)),
  );
  if (running.webhooks?.listen !== next.webhooks?.listen) fixedKeys.push("webhooks");
  const kept = Object.fromEntries(fixedKeys.map((key) => [key, before.get(key)]));
  return { settings: { ...next, ...kept }, fixedKeys };
}

/** One valid state of the settings file. */
interface Version {
  readonly content: string;
  /** Changes when another file is renamed over it, which is then whole by the time it has the name. */
  readonly inode: number | undefined;
  readonly settings: Settings;
}

function onlyOrphans(next: Settings, before: Settings): boolean {
  const kept = [...next.syncs, ...(next.generators ?? [])];
  const all = [...before.syncs, ...(before.generators ?? [])];
  const lost = all.filter((entry) => !kept.some((it) => isEqual(it, entry)));
  return (
    isEqual(omit(next, ["syncs", "generators"]), omit(before, ["syncs", "generators"])) &&
    lost.length === all.length - kept.length &&
    lost.every((it) => ("sample" in it ? it.sample : it).onRemoval === "orphan")
  );
}

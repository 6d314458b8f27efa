import { noop, once } from "es-toolkit";
import type { Cluster } from "../../harness/cluster.ts";
import { endJob } from "../../harness/jobs.ts";
import { configMap, persistentVolumeClaim } from "../../harness/objects.ts";
import type { ProxiedRequest } from "../../harness/proxy.ts";
import { VALUE } from "../cast.ts";
import type { Rig } from "../rig.ts";
import { Violation } from "../rules.ts";
import {
  CRASH_AFTER_MS,
  FIRST,
  objectsOf,
  type Release,
  type Spell,
  whyNotDelete,
  whyNotPromote,
  whyNotWrite,
} from "./release.ts";

/** One sync that takes releases, in a namespace of its own, and what has been written there. `earlier` is set for a later stage. */
export function openStage(rig: Rig, releases: Release[], name: string, cluster: Cluster, earlier?: Spell[]) {
  const namespace = `${rig.home}-${name}`;
  const written = new Map<string, number[]>();
  const spells: Spell[] = [];
  let crashing: Promise<unknown> | undefined;
  const blame = (kind: Violation["kind"], what: string, why: string | undefined) =>
    why && rig.violations.push(new Violation(kind, `${name} ${what}: ${why}`));

  function crash(version: number) {
    rig.note(`${name}: app crashes at ${version}`);
    crashing = cluster.patch(configMap("app", {}, { namespace }), { data: { crashedAt: `${version}` } }).catch(noop);
  }

  const claims = () => cluster.list(persistentVolumeClaim("", { namespace }));

  /** No controller runs to let a deleted claim go, and the prune of an earlier wave waits for that. */
  async function finishDeletions() {
    for (const claim of await claims())
      if (claim.metadata.deletionTimestamp) await cluster.patch(claim, { metadata: { finalizers: null } }).catch(noop);
  }

  function judgeWrite(object: string, version: number, sentMs: number) {
    const [before, release] = [written.get(object) ?? [], releases[version]];
    if (before.at(-1) === version) return;
    const why = whyNotWrite(version, before, releases) ?? (earlier && whyNotPromote(release, earlier, Date.now()));
    blame("bad revision", `wrote ${object} at ${version}`, why);
    written.set(object, [...before, version]);
    if (object === "app" && release.flaw === "crashes later") setTimeout(crash, CRASH_AFTER_MS, version);
    for (const spell of spells) spell.untilMs ??= Date.now();
    if (objectsOf(release).every(({ metadata }) => written.get(metadata.name)?.at(-1) === version))
      spells.push({ version, fromMs: sentMs });
  }

  function judge({ method, path, body }: ProxiedRequest, code: number, sentMs: number) {
    const [resource, object] = path.split("/").slice(-2);
    const version = Number(JSON.parse(body || "{}").metadata?.annotations?.[VALUE]);
    rig.note(`${name}: ${method} ${object} ${Number.isNaN(version) ? "" : `at ${version} `}${code}`);
    if (code >= 300) return;
    if (path.includes("/jobs")) {
      if (code === 201) void endJob(cluster, `check-${version}`, "Failed", namespace).catch(noop);
    } else if (method === "DELETE") {
      blame("wrong deletion", `deleted ${resource}/${object}`, whyNotDelete(object, stage.begun()));
    } else if (!Number.isNaN(version)) judgeWrite(object, version, sentMs);
  }

  const stage = {
    name,
    namespace,
    spells,
    /** A test that is slow must not let the agent outrun a crash that is due. */
    crashed: () => crashing,
    begun: () => releases[written.get(FIRST)?.at(-1) ?? 0],
    /** Gives the request a `forward` that judges it, if it writes in this stage. */
    witness(request: ProxiedRequest): ProxiedRequest {
      if (!request.isWrite || !request.path.includes(`/namespaces/${namespace}/`)) return request;
      const forward = once(async () => {
        const sentMs = Date.now();
        const code = await request.forward();
        judge(request, code, sentMs);
        return code;
      });
      return { ...request, forward, loseAnswer: () => forward().then(request.drop) };
    },
    /** As a person would. Each claim that is held costs every pass a request, so a sweep would never reach its end. */
    async clearStorage() {
      for (const claim of await claims()) await cluster.delete(claim);
      await finishDeletions();
    },
    finishDeletions,
    /** How its ConfigMaps differ from those of the release. */
    async unlike(release: Release) {
      const versions = (all: ReturnType<typeof objectsOf>) =>
        all
          .filter(({ kind, metadata }) => kind === "ConfigMap" && metadata.annotations?.[VALUE])
          .map(({ metadata }) => `${metadata.name} at ${metadata.annotations[VALUE]}`)
          .toSorted()
          .join(", ");
      const live = versions(await cluster.list(configMap("", {}, { namespace })));
      return live === versions(objectsOf(release)) ? undefined : `${name} has ${live}, and not ${release.version}`;
    },
  };
  return stage;
}

export type Stage = ReturnType<typeof openStage>;

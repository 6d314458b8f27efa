import { readFileSync } from "node:fs";
import { join } from "node:path";
import { countBy, groupBy, isEqual, omit, pickBy, range, toMerged } from "es-toolkit";
import fc from "fast-check";
import { parseAllDocuments, stringify } from "yaml";
import { groupPath } from "../harness/api.ts";
import type { Cluster } from "../harness/cluster.ts";
import { expect, isolatedTest as test } from "../harness/fixtures.ts";
import { object, type KubeObject } from "../harness/objects.ts";
import { run } from "../harness/processes.ts";
import { edited, spelledOut, type Pick } from "../model/edits.ts";

/** `UPDATE_SEEDS=1-40` or `UPDATE_COPIES=20` tries more. `UPDATE_MANIFESTS` names a file of other objects to edit. */
const [firstSeed, lastSeed = firstSeed] = (process.env.UPDATE_SEEDS ?? "1").split("-").map(Number);
const COPIES = Number(process.env.UPDATE_COPIES ?? 2);
const ROUNDS = 4;
const FIXTURES = join(import.meta.dirname, "../fixtures/updates");

const documents = (text: string): KubeObject[] =>
  parseAllDocuments(text, { version: "1.1" }).flatMap((it) => it.toJS() ?? []);
const read = (file: string) => documents(readFileSync(file, "utf8"));
const idOf = ({ kind, metadata }: KubeObject) => `${kind}/${metadata.name}`;
const inNamespace = (namespace: string) => (it: KubeObject) => ({ ...it, metadata: { ...it.metadata, namespace } });
const asList = (items: KubeObject[]) => JSON.stringify({ apiVersion: "v1", kind: "List", items });

/** The versions of each object. */
async function corpus(helm: string) {
  const chart = (...args: string[]) => run(helm, ["template", join(FIXTURES, "chart"), ...args]).then(documents);
  const rendered = await Promise.all([chart(), chart("--values", join(FIXTURES, "chart/production.yaml"))]);
  const all = [...read(process.env.UPDATE_MANIFESTS ?? join(FIXTURES, "manifests.yaml")), ...rendered.flat()];
  return Object.values(groupBy(all, idOf));
}

async function isValid(cluster: Cluster, it: KubeObject) {
  const plural = it.kind.toLowerCase().replace(/y$/, "ie").replace(/s$/, "se");
  const path = `${groupPath(it.apiVersion)}/namespaces/default/${plural}s?dryRun=All&fieldValidation=Strict`;
  const text = JSON.stringify(spelledOut(it), (_, value) => value ?? undefined);
  const { status, body } = await cluster.api.send("POST", path, text);
  expect([201, 400, 422], body.message).toContain(status);
  return status === 201;
}

/** Each round has every object, as a valid edit of what the round before had. */
async function randomRounds(cluster: Cluster, all: KubeObject[][], seed: number) {
  const history = async (versions: KubeObject[], index: number) => {
    const numbers = fc.sample(fc.noBias(fc.nat()), { seed: seed * 10_000 + index, numRuns: 2000 });
    const pick: Pick = (items) => items[numbers.pop()! % items.length];
    const steps = [pick(versions)];
    for (let tries = 0; steps.length <= ROUNDS; tries++) {
      const next = tries > 60 ? pick(versions) : edited(steps.at(-1)!, versions, pick);
      if (tries > 60 || (!isEqual(next, steps.at(-1)) && (await isValid(cluster, next)))) steps.push(next);
    }
    const name = `${versions[0].metadata.name}-${index % COPIES}`;
    return steps.map((it) => toMerged(it, { metadata: { name, annotations: { "setpoint.dev/recreate": "true" } } }));
  };
  const histories = await Promise.all(all.flatMap((it) => range(COPIES).map(() => it)).map(history));
  return range(ROUNDS + 1).map((round) => histories.map((steps) => steps[round]));
}

/** No controller runs here, and a StatefulSet that is recreated waits for the garbage collector. */
function collectOrphans(cluster: Cluster) {
  const collect = async () => {
    for (const it of await cluster.list({ apiVersion: "apps/v1", kind: "StatefulSet" }))
      if (it.metadata.deletionTimestamp) await cluster.patch(it, { metadata: { finalizers: null } });
  };
  const timer = setInterval(() => void collect().catch(() => undefined), 200);
  return () => clearInterval(timer);
}

/** Without what is assigned to each object anew, and the records of who applied it. */
function contentOf({ metadata, ...rest }: KubeObject) {
  const own = (map = {}) =>
    pickBy(map, (_, key) => !/^(setpoint\.dev\/hash|applyset|kubectl|deprecated)/.test(String(key)));
  const assigned = (key: string, value: any) =>
    /odePort$|controller-uid$/.test(key) || String(value).startsWith("10.96.") ? "assigned" : value;
  const content = { ...omit(rest, ["status"]), labels: own(metadata.labels), annotations: own(metadata.annotations) };
  return JSON.parse(JSON.stringify(content, assigned));
}

async function liveIn(cluster: Cluster, namespace: string, objects: KubeObject[]) {
  const kinds = Object.values(groupBy(objects, ({ kind }) => kind)).map(([it]) => inNamespace(namespace)(it));
  const items = (await Promise.all(kinds.map((it) => cluster.list(it)))).flat();
  return new Map(items.map((it) => [idOf(it), it]));
}

/** How often each line of YAML comes in, less how often it goes. */
function netLines(added: string[], removed: string[]) {
  const bare = (line: string) =>
    line.replaceAll(/^[ -]+|["']/g, "").replace(/(odePort: |^10\.96\.|: 10\.96\.).*/, "$1");
  const [more, fewer] = [countBy(added, bare), countBy(removed, bare)];
  const net = Object.keys({ ...more, ...fewer }).map((line) => [line, (more[line] ?? 0) - (fewer[line] ?? 0)]);
  return Object.fromEntries(net.filter(([line, count]) => count !== 0 && !/^(labels|annotations):/.test(String(line))));
}

function changeOf(before: KubeObject, after: KubeObject) {
  if (before.metadata.uid !== after.metadata.uid) return { action: "recreate" };
  const lines = (it: KubeObject) => {
    const { labels, annotations } = contentOf(it);
    return stringify({ ...omit(it, ["status", "metadata"]), labels, annotations }, { lineWidth: 0 }).split("\n");
  };
  if (isEqual(contentOf(before), contentOf(after))) return undefined;
  return { action: "update", ...(after.kind !== "Secret" && { lines: netLines(lines(after), lines(before)) }) };
}

function predictionOf({ action, kind, hunks, reason }: any) {
  const lines = (sign: string) =>
    hunks.flatMap((it) => it.lines.filter((line) => line[0] === sign).map((line) => line.slice(1)));
  if (action !== "update") return { action, ...(action !== "recreate" && { reason }) };
  return { action, ...(kind !== "Secret" && { lines: netLines(lines("+"), lines("-")) }) };
}

test.for(range(firstSeed, lastSeed + 1))(
  "an update ends where a first sync does, as diff has said, and then stays quiet (seed %i)",
  { timeout: 600_000 },
  async (seed, { cluster, controlPlane, gitServer, repo, setpoint, ns, onTestFinished }) => {
    await cluster.create(read(join(FIXTURES, "crd.yaml"))[0]);
    const byDefault = { annotations: { "ingressclass.kubernetes.io/is-default-class": "true" } };
    await cluster.create(
      object(
        "networking.k8s.io/v1",
        "IngressClass",
        "public",
        { spec: { controller: "example.com/ingress" } },
        byDefault,
      ),
    );
    await cluster.list({ apiVersion: "example.com/v1", kind: "Widget" });
    onTestFinished(collectOrphans(cluster));
    const rounds = await randomRounds(cluster, await corpus(controlPlane.tools.helm), seed);

    // A first sync of each round, and a first kubectl apply, each in a namespace of its own.
    const firsts = await gitServer.createRepo("firsts");
    const placed = rounds.flatMap((objects, round) => objects.map(inNamespace(`first-${round}`)));
    await Promise.all(
      ["kubectl", ...rounds.map((_, round) => `first-${round}`)].map((it) => cluster.ensureNamespace(it)),
    );
    await firsts.commit({ "all.json": asList(placed) });
    const firstSync = { name: "firsts", repo: firsts.url };
    setpoint.configure(firstSync);
    const { code, stderr, stdout } = await setpoint.sync();
    expect(code, stdout + stderr).toBe(0);

    const counts = { updates: 0, recreated: 0, kubectlEndsElsewhere: 0 };
    let before = new Map<string, KubeObject>();
    let byKubectl = before;
    let agent;
    for (const [round, objects] of rounds.entries()) {
      const files = Object.fromEntries(objects.map((it) => [`${idOf(it)}.json`, it]));
      await repo.commit(files, undefined, "next");
      if (!agent) setpoint.configure();
      const flags = ["--repo", repo.url, "--ref", "next", "--name", "app", "--target-namespace", ns];
      const diff = round > 0 && (await setpoint.cli("diff", ...flags, "-n", setpoint.namespace, "-o", "json"));
      const predicted = diff ? JSON.parse(diff.stdout).syncs[0].objects : [];
      const commit = await repo.commit(files);
      // An agent knows the version before, and `setpoint sync` does not.
      if (agent) await setpoint.until("apply it", (it) => it.attemptedRevision === commit && it.phase !== "Syncing");
      else await setpoint.sync();
      const { phase, message } = await setpoint.status();
      expect.soft(phase, message).toBe("Synced");
      if (round === 1) agent = await setpoint.start();

      // With no label at all, some kinds get those of their template.
      const forKubectl = asList(
        objects.map((it) => toMerged(spelledOut(it), { metadata: { labels: { applyset: "none" } } })),
      );
      // It fails where a field is immutable, and goes on with the rest.
      await cluster
        .kubectl(["apply", "--validate=false", "-n", "kubectl", "-f", "-"], forKubectl)
        .catch(() => undefined);
      const wasByKubectl = byKubectl;
      const [after, first] = await Promise.all([
        liveIn(cluster, ns, objects),
        liveIn(cluster, `first-${round}`, objects),
      ]);
      byKubectl = await liveIn(cluster, "kubectl", objects);
      const dryRun = ["apply", "--validate=false", "--dry-run=server", "-n", "default", "-o", "json", "-f", "-"];
      const created: KubeObject[] = JSON.parse(await cluster.kubectl(dryRun, forKubectl)).items;

      for (const [index, manifest] of objects.entries()) {
        const id = idOf(manifest);
        const story = `${id} in round ${round}\nfrom ${JSON.stringify(rounds[round - 1]?.[index])}\nto   ${JSON.stringify(manifest)}\n`;
        const [old, now, wanted] = [before.get(id), after.get(id)!, contentOf(first.get(id)!)];
        // kubectl also drops the nulls that the Widget's schema allows.
        if (!JSON.stringify(manifest.spec?.values ?? {}).includes("null") && manifest.spec?.override !== null)
          expect.soft(wanted, `the first sync and kubectl: ${story}`).toEqual(contentOf(created[index]));
        expect.soft(contentOf(now), `the update: ${story}`).toEqual(wanted);
        if (!old) continue;
        const change = changeOf(old, now);
        const prediction = predicted.find((it) => `${it.kind}/${it.name}` === id);
        expect.soft(prediction && predictionOf(prediction), `diff: ${story}`).toEqual(change);
        const kubectlGetsThere = isEqual(contentOf(byKubectl.get(id)!), wanted);
        if (kubectlGetsThere && isEqual(contentOf(wasByKubectl.get(id)!), contentOf(old)))
          expect.soft(change?.action, `kubectl did it in place: ${story}`).not.toBe("recreate");
        if (change?.action === "update" && now.spec?.template)
          expect.soft(now.metadata.generation - old.metadata.generation, `rollouts: ${story}`).toBeLessThan(2);
        counts.updates++;
        counts.recreated += Number(change?.action === "recreate");
        counts.kubectlEndsElsewhere += Number(!kubectlGetsThere);
      }
      before = after;
    }
    expect((await setpoint.status()).detail.drift.repaired).toEqual([]);
    await agent.stop();

    setpoint.configure([{ auditInterval: "1s" }, { ...firstSync, auditInterval: "1s" }]);
    const mark = await setpoint.mark();
    await setpoint.start();
    const audited = async () =>
      new Set((await mark.requests()).filter((it) => it.dryRun).map((it) => it.uri.replace(/\?.*/, ""))).size;
    await expect.poll(audited, { timeout: 120_000, interval: 250 }).toBe(placed.length + before.size);
    expect((await mark.memberWrites()).map(({ uri }) => uri)).toEqual([]);
    console.info(`seed ${seed}`, JSON.stringify(counts));
  },
);

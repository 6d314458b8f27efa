import { omit, zipObject } from "es-toolkit";
import { beforeAll } from "vitest";
import { chart } from "../harness/chart-server.ts";
import { expect, isolatedTest } from "../harness/fixtures.ts";
import { endJob, heldJob } from "../harness/jobs.ts";
import { configMap, persistentVolumeClaim, secret } from "../harness/objects.ts";
import { launch, type Launched } from "../harness/processes.ts";
import { releasedCommand } from "../harness/released.ts";
import { countRuns } from "../harness/renderers.ts";
import type { Status } from "../harness/status.ts";
import { fates, uidOf } from "../harness/story.ts";

/** The release drops the fields that it does not know. */
const releasedHistory = ({ detail }: Status) => detail.history.map((it) => omit(it, ["kind", "held"]));

const FOLLOWING = ["plain", "hooked", "database"];
const SYNCS = [...FOLLOWING, "pinned"];

const data = persistentVolumeClaim("data");
const version = (name: string, value: string) => ({ [`${name}/main.yaml`]: configMap(name, { value }) });
const FIRST_COMMIT = {
  ...version("plain", "1"),
  "plain/data.yaml": data,
  "plain/one.yaml": configMap("one"),
  "plain/two.yaml": configMap("two"),
  ...version("pinned", "1"),
  ...version("hooked", "1"),
  "hooked/migrate.yaml": heldJob("migrate", { annotations: { "setpoint.dev/hook": "pre" } }),
  ...chart("database", {
    "root.yaml":
      "{ apiVersion: v1, kind: Secret, metadata: { name: root }, stringData: { key: x{{ randAlphaNum 9 }} } }",
    "user.yaml": `{{ $live := lookup "v1" "Secret" .Release.Namespace "user" }}
apiVersion: v1
kind: Secret
metadata: { name: user }
data: { key: {{ dig "data" "key" (randAlphaNum 9 | b64enc) $live }} }`,
    "seed.yaml": heldJob("seed", { annotations: { "helm.sh/hook": "post-install" } }),
  }),
};

let released: string;
beforeAll(async () => void (released = await releasedCommand()), 600_000);

/** What the released agent has left after a few commits: a held prune, a pin, hooks that have run, and passwords. */
async function runRelease({ repo, cluster, setpoint }, launched: Launched[]) {
  function startOld() {
    const args = [released, "run", "--config", setpoint.config];
    launched.push(launch(process.execPath, args, { env: setpoint.env, cwd: setpoint.home }));
    return launched.at(-1)!;
  }
  const allReach = (commit: string) => Promise.all(FOLLOWING.map((name) => setpoint.reaches(commit, name)));
  async function commitWithHook(changes: object) {
    const last = await uidOf(cluster, heldJob("migrate"));
    const commit = await repo.commit(changes);
    await expect.poll(() => uidOf(cluster, heldJob("migrate"))).not.toBe(last);
    await endJob(cluster, "migrate");
    await allReach(commit);
  }

  const helmRuns = countRuns(setpoint, "helm");
  setpoint.configure(SYNCS.map((name) => ({ name, path: name })));
  const first = await repo.commit(FIRST_COMMIT);
  const old = startOld();
  await Promise.all([endJob(cluster, "migrate"), endJob(cluster, "seed")]);
  for (const name of SYNCS) await setpoint.reaches(first, name);
  await setpoint.annotate({ "setpoint.dev/pin": first }, "pinned");
  await setpoint.until("be pinned", ({ detail }) => detail.pin, "pinned");
  await commitWithHook({ ...version("hooked", "2"), ...version("pinned", "2"), "plain/data.yaml": null });
  await allReach(await repo.commit(version("plain", "2")));
  const { heldId, detail } = await setpoint.status("plain");
  expect([heldId, detail.history.length, helmRuns() > 0]).toEqual([expect.any(String), 2, true]);

  const statuses = async () => zipObject(SYNCS, await Promise.all(SYNCS.map((name) => setpoint.status(name))));
  const passwords = () => Promise.all(["root", "user"].map(async (name) => (await cluster.get(secret(name))).data.key));
  const pinnedValue = async () => (await cluster.get(configMap("pinned"))).data.value;
  const firstPasswords = await passwords();

  /** A hook is a Job in the target namespace, so its run would be among the writes. */
  async function expectQuietTakeOver(takeOver: () => Promise<unknown>) {
    const [before, runs, mark] = [await statuses(), helmRuns(), await setpoint.mark()];
    await takeOver();
    // Only a pass of the process that has taken over can bring a status to this commit, or repair the edit.
    await allReach(await repo.commit({ "README.md": "Nothing to apply" }));
    expect(await mark.memberWrites()).toEqual([]);
    await cluster.patch(configMap("pinned"), { data: { value: "edited" } });
    await expect.poll(pinnedValue).toBe("1");

    const after = await statuses();
    expect(new Set((await mark.memberWrites()).map(({ name }) => name))).toEqual(new Set(["pinned"]));
    expect(after.plain.heldId).toBe(heldId);
    expect(after.plain.detail.held).toEqual(before.plain.detail.held);
    expect(after.pinned).toMatchObject({ revision: first, annotations: { "setpoint.dev/pin": first } });
    for (const name of SYNCS) {
      expect(releasedHistory(after[name])).toEqual(expect.arrayContaining(releasedHistory(before[name])));
      expect(after[name].detail.formatVersion).toBe(1);
    }
    expect([await passwords(), helmRuns()]).toEqual([firstPasswords, runs]);
  }

  return { old, startOld, heldId, allReach, commitWithHook, passwords, pinnedValue, expectQuietTakeOver };
}

/** A chart is rendered again when the cluster gains a kind, so no other test may share it. */
const test = isolatedTest.extend<{ release: Awaited<ReturnType<typeof runRelease>> }>({
  release: async ({ repo, cluster, setpoint }, use) => {
    const launched: Launched[] = [];
    await runRelease({ repo, cluster, setpoint }, launched)
      .then(use)
      .finally(() => Promise.all(launched.map((it) => it.end("SIGKILL"))));
  },
});

test("an upgrade from the release writes no member, runs no hook, and keeps holds, pins, history and passwords", async ({
  repo,
  cluster,
  setpoint,
  release,
}) => {
  await release.expectQuietTakeOver(() => release.old.end("SIGKILL").then(() => setpoint.start()));

  const [, guarded] = await release.passwords();
  await release.allReach(await repo.commit({ "database/templates/more.yaml": configMap("more") }));
  expect((await release.passwords())[1]).toBe(guarded);
  await setpoint.annotate({ "setpoint.dev/approve-prune": release.heldId }, "plain");
  await expect.poll(() => fates(cluster, data)).toEqual(["gone"]);
  await setpoint.annotate({ "setpoint.dev/pin": null }, "pinned");
  await expect.poll(release.pinnedValue).toBe("2");
});

test("the release and this build stand by for each other, and each carries on where the other stopped", async ({
  cluster,
  setpoint,
  release,
}) => {
  async function handOver(leader: Launched, standby: Launched) {
    await expect.poll(standby.stderr).toContain("Standing by");
    await release.expectQuietTakeOver(() => leader.end("SIGTERM"));
  }
  async function applyAndPrune(name: string) {
    await release.commitWithHook({ ...version("hooked", name), [`plain/${name}.yaml`]: null });
    expect(await fates(cluster, configMap(name), data)).toEqual(["gone", "member"]);
  }

  const leader = await setpoint.start();
  await handOver(release.old, leader);
  const standby = release.startOld();
  await applyAndPrune("one");
  await handOver(leader, standby);
  await applyAndPrune("two");
  await handOver(standby, await setpoint.start());
});

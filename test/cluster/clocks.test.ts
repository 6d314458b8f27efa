import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "../harness/fixtures.ts";
import { configMap, object } from "../harness/objects.ts";
import type { Setpoint } from "../harness/setpoint.ts";
import { anchor, fates } from "../harness/story.ts";

const HOUR_MS = 3_600_000;

/** Sets the wall clock of the processes that are started from now on. */
function setClock(setpoint: Setpoint, aheadMs: number) {
  const file = join(setpoint.home, `clock${aheadMs}.cjs`);
  const source = `const now = Date.now;
    Date.now = () => now() + ${aheadMs};
    Date = new Proxy(Date, { construct: (real, args) => new real(...(args.length > 0 ? args : [Date.now()])) });`;
  writeFileSync(file, source);
  setpoint.env.NODE_OPTIONS = `--require ${file}`;
}

const cli = (setpoint: Setpoint, ...args: string[]) => setpoint.cli(...args, "-n", setpoint.namespace);
const statusOf = async (setpoint: Setpoint) => JSON.parse((await cli(setpoint, "status", "app", "-o", "json")).stdout);

test.concurrent.for([
  { agentMs: -20_000, viewerMs: HOUR_MS },
  { agentMs: HOUR_MS, viewerMs: -HOUR_MS },
])(
  "an agent whose clock is $agentMs ms ahead is steered by one that is $viewerMs ms ahead",
  async ({ agentMs, viewerMs }, { repo, setpoint, expect }) => {
    setClock(setpoint, agentMs);
    await setpoint.start();
    await setpoint.reaches(await repo.commit(anchor));
    setClock(setpoint, viewerMs);
    expect(await statusOf(setpoint)).toMatchObject({ phase: "Synced", agent: { state: "alive" } });
    expect((await cli(setpoint, "resync", "app")).code).toBe(0);
    expect((await setpoint.sync()).code).toBe(0);
    expect((await cli(setpoint, "remove", "app")).stderr).toContain("A running agent still declares");

    expect((await cli(setpoint, "suspend", "app", "--for", "30m")).code).toBe(0);
    expect((await cli(setpoint, "status", "app")).stdout).toMatch(/Suspended\n.* until .* \(in 30m\)/);
    expect((await cli(setpoint, "resume", "app")).stdout).toContain("Resumed app");
    await cli(setpoint, "suspend", "app", "--for", "2s");
    await setpoint.reaches(await repo.commit({ "a.yaml": configMap("a") }));
  },
);

test.concurrent.for(["remove", "sync"])(
  "an agent on another machine, whose clock was an hour fast, is seen to be dead, and %s goes ahead",
  async (command, { repo, cluster, setpoint, expect }) => {
    setpoint.configure({}, { leaseDuration: "3s" });
    setClock(setpoint, HOUR_MS);
    const agent = await setpoint.start();
    const { annotations } = await setpoint.reaches(await repo.commit(anchor));
    expect(new Date(agent.logs()[0].time).getTime()).toBeGreaterThan(Date.now());
    await agent.kill();
    // On this machine, the missing process would give it away.
    const [name, namespace] = [annotations["setpoint.dev/lease"], setpoint.namespace];
    await cluster.patch(object("coordination.k8s.io/v1", "Lease", name, {}, { namespace }), {
      spec: { holderIdentity: "far/1/a" },
    });

    setClock(setpoint, -HOUR_MS);
    await expect.poll(async () => (await statusOf(setpoint)).phase, { interval: 1000 }).toBe("AgentDead");
    expect((await cli(setpoint, "status", "app")).stdout).toMatch(/dead, last seen \d+s ago/);
    setpoint.configure({ exclude: ["docs"] });
    await repo.commit({ "a.yaml": configMap("a") });
    expect((await setpoint.cli(command, "app", "--config", setpoint.config)).code).toBe(0);
    expect(await fates(cluster, configMap("anchor"), configMap("a"))).toEqual(
      command === "remove" ? ["free", "gone"] : ["member", "member"],
    );
  },
);

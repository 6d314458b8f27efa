import { isEqual } from "es-toolkit";
import { startUi } from "../harness/browser.ts";
import { expect } from "../harness/fixtures.ts";
import { configMap, service } from "../harness/objects.ts";
import { release, stage } from "../harness/stages.ts";
import { test } from "../harness/tunnel.ts";
import { waitFor } from "../harness/wait.ts";

const SYNCS = ["base", "mail", "shop"];

test(
  "one tab of one process agrees with the cluster through pushes, suspensions and outages",
  { timeout: 240_000 },
  async ({ browser, repo, cluster, controlPlane, proxy, setpoint, user, tunnel }) => {
    setpoint.env.KUBECONFIG = controlPlane.kubeconfig(user);
    setpoint.configure([stage("base"), stage("mail"), stage("shop", { dependsOn: ["base"] })]);
    let head = await repo.commit(release(SYNCS, "0"));
    let agent = await setpoint.start();
    const flags = ["-n", setpoint.namespace, "--kubeconfig", tunnel.kubeconfig];
    const ui = await startUi(setpoint, ...flags);
    const { page, problems } = await browser.open(ui.url);
    const follow = (name: string) => page.getByRole("link", { name, exact: true }).last().click();
    const says = (selector: string) => expect.poll(async () => (await page.locator(selector).allTextContents()).join());

    const stored = () =>
      Promise.all(
        SYNCS.map(async (name) => {
          const { phase, health = "", revision = "" } = await setpoint.status(name);
          return `${name} ${phase} ${health} ${revision.slice(0, 7)}`;
        }),
      );
    const listed = async () => {
      const lines = await page
        .locator("tbody")
        .evaluateAll((rows) =>
          rows.map((row) =>
            [".name", ".phase", ".health", ".revision code"]
              .map((it) => row.querySelector(it)?.textContent ?? "")
              .join(" "),
          ),
        );
      return lines.toSorted();
    };
    const members = async () => {
      const all = await cluster.list({ apiVersion: "v1", kind: "ConfigMap" });
      return all.map(({ metadata }) => metadata.name).filter((name) => name.startsWith("shop"));
    };
    const drawn = async () =>
      (await page.getByRole("treeitem").allTextContents())
        .flatMap((it) => /(?<=^ConfigMap )shop(-\d+-x)?/.exec(it)?.[0] ?? [])
        .toSorted();
    const agree = (what: string, shown: () => Promise<unknown>, real: () => Promise<unknown>) =>
      waitFor(`the page to agree on ${what}`, async () => isEqual(await shown(), await real()), {
        explain: async () => JSON.stringify([await shown(), await real()]),
      });
    /** The tab stays on one sync's members while things happen, and then visits every view of many. */
    async function check() {
      await says(".pulse").toBe("Live");
      await agree("the members", drawn, members);
      await follow("Syncs");
      await agree("the syncs", listed, stored);
      await follow("Revisions");
      await says("table").toContain((await setpoint.status("mail")).revision!.slice(0, 7));
      await follow("Dependencies");
      await page.locator("a[title^=shop]").click();
    }
    let pushes = 0;
    async function push(more = {}, state = "up") {
      const extra = configMap(`shop-${++pushes}-x`);
      head = await repo.commit({ ...release(SYNCS, String(pushes), state), "shop/extra.yaml": extra, ...more });
    }
    const settled = (names = SYNCS) => Promise.all(names.map((name) => setpoint.reaches(head, name)));

    const everyday = [
      () => push().then(() => settled()),
      async () => {
        await page.getByRole("button", { name: "Suspend" }).click();
        await page.getByRole("dialog").getByRole("button", { name: "Suspend" }).click();
        await setpoint.until("be suspended", ({ phase }) => phase === "Suspended", "shop");
        await push().then(() => settled(["base", "mail"]));
      },
      () => setpoint.cli("resume", "shop", "-n", setpoint.namespace).then(() => settled()),
      async () => {
        await push({ "base/bad.yaml": service("bad", { port: 99_999 }), ...release(["mail"], "ill", "crashed") });
        await setpoint.fails(head, "base");
        await setpoint.until("be degraded", ({ health }) => health === "Degraded", "mail");
        await setpoint.until("wait", ({ phase }) => phase === "Waiting", "shop");
      },
      () => push({ "base/bad.yaml": null }).then(() => settled()),
    ];
    const unseenPush = async (end: () => void) => {
      await push().then(() => settled());
      await says("[role=alert]").toContain("What you see may be out of date");
      end();
    };
    const outages = [
      async () => {
        proxy.intercept(({ drop }) => drop());
        proxy.cutWatches();
        await unseenPush(() => proxy.intercept());
      },
      async () => {
        process.kill(ui.pid, "SIGSTOP");
        await unseenPush(() => process.kill(ui.pid, "SIGCONT"));
      },
      async () => {
        tunnel.silence();
        await unseenPush(tunnel.restore);
      },
      async () => {
        await agent.stop();
        await says(".badges").toContain("AgentDead");
        await push();
        proxy.expireWatches();
        agent = await setpoint.start();
        await settled();
      },
    ];

    await settled();
    await follow("shop");
    for (const outage of outages)
      for (const step of [...everyday, outage]) {
        await step();
        await check();
      }

    await follow("Syncs");
    await expect.poll(proxy.watchedPaths).toEqual([`/api/v1/namespaces/${setpoint.namespace}/configmaps`]);
    expect(problems).toEqual([]);
    expect(await ui.stop()).toBe(0);
  },
);

import { expect, test } from "vitest";
import { Renderer } from "../../src/render/renderer.ts";
import { SharedWork } from "../../src/render/shared.ts";
import { parseSettings } from "../../src/settings/file.ts";
import { configMap } from "../harness/objects.ts";
import { snapshotOf } from "../harness/snapshot.ts";

const asking = (signal = new AbortController().signal) => ({ signal, fresh: false });

test("syncs have the very same manifests, unless their accounts or variables differ", async () => {
  const [shared, snapshot] = [
    new SharedWork(),
    snapshotOf({ "a.yaml": JSON.stringify(configMap("a", { v: "${V}" })) }),
  ];
  const manifestOf = async (own: object) => {
    const sync = { name: "app", repo: "https://git.example/app", substitute: { vars: { V: "x" } }, ...own };
    const settings = parseSettings(JSON.stringify({ syncs: [sync] }), "/setpoint.yaml");
    const renderer = new Renderer(settings.syncs[0], { agentOnly: settings, shared } as never);
    return (await renderer.render(snapshot, { fresh: false }, asking().signal)).manifests[0];
  };
  const first = await manifestOf({});
  expect(await manifestOf({ name: "other", cluster: "east", targetNamespace: "b" })).toBe(first);
  expect(await manifestOf({ serviceAccount: "shop/deployer" })).not.toBe(first);
  expect((await manifestOf({ substitute: { vars: { V: "z" } } })).body.data).toEqual({ v: "z" });
});

test("a sync takes over the work of one that stops, and a result goes with its last user", async () => {
  const [newShare, stop] = [new SharedWork().forSync({}), new AbortController()];
  const [first, second, third] = [newShare(), newShare(), newShare()];
  const hang = () =>
    new Promise((_, reject) => stop.signal.addEventListener("abort", () => reject(new Error("stopped"))));
  const begun = first.get(["a"], asking(stop.signal), hang);
  const joined = second.get(["a"], asking(), async () => "second");
  stop.abort();
  await expect(begun).rejects.toThrow("stopped");
  expect([await joined, await third.get(["a"], asking(), async () => "third")]).toEqual(["second", "second"]);
  for (const it of [second, third]) it.release();
  expect(await newShare().get(["a"], asking(), async () => "anew")).toBe("anew");
});

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { styleText } from "node:util";
import type { SimulatedNode } from "../test/harness/node.ts";
import { configMap } from "../test/harness/objects.ts";
import { projectRoot } from "../test/harness/processes.ts";
import type { Stage } from "../test/harness/stage.ts";
import { waitFor } from "../test/harness/wait.ts";

const shop = join(projectRoot, "examples", "shop");
const files = Object.fromEntries(readdirSync(shop).map((name) => [name, readFileSync(join(shop, name), "utf8")]));

const GOOD_IMAGE = "redis:7.2-alpine";
export const BAD_IMAGE = "registry.example/shop/cart:2.0";

const say = (text: string) => console.log(text.replace(/^(?=.)/gm, "   "));

async function kubectl({ cluster }: Stage, command: string) {
  const args = command.replaceAll("'", "").split(" ");
  say(`\n${styleText("cyan", `$ kubectl ${command}`)}\n${await cluster.kubectl(args)}\n`);
}

async function showSetpoint({ setpoint }: Stage, command: string) {
  const { stdout, stderr, code } = await setpoint.cli(...command.split(" "));
  if (code !== 0) throw new Error(`setpoint ${command} exited with ${code}: ${stderr}`);
  say(`\n${styleText("cyan", `$ setpoint ${command}`)}\n${stdout}`);
}

const untilHealth = ({ setpoint }: Stage, commit: string, health: string) =>
  setpoint.until(`be ${health}`, (it) => it.revision === commit && it.health === health);

async function reportWrites({ setpoint }: Stage, action: () => Promise<unknown>) {
  const mark = await setpoint.mark();
  await action();
  const writes = await mark.memberWrites();
  say(`The API server's audit log shows ${writes.length} ${writes.length === 1 ? "write" : "writes"} to the shop:`);
  for (const { verb, resource, name } of writes) say(`  ${verb === "patch" ? "apply" : verb} ${resource}/${name}`);
}

async function firstSync(stage: Stage) {
  const { repo, setpoint } = stage;
  say("The cluster is empty. We commit examples/shop to Git and start the agent, `setpoint run`.");
  const commit = await repo.commit(files, "Open the shop");
  await setpoint.start();
  await untilHealth(stage, commit, "Healthy");
  await kubectl(stage, "get deployments,services,configmaps");
  say("The cluster now holds what Git declares. Its pods are ready on the simulated node.");
  say("The agent reports in a ConfigMap:");
  await kubectl(stage, `-n ${setpoint.namespace} get configmaps -L setpoint.dev/phase`);
}

async function change(stage: Stage) {
  say("We commit `replicas: 3` in storefront.yaml. The agent writes only what the commit changed.");
  const changes = { "storefront.yaml": files["storefront.yaml"].replace("replicas: 2", "replicas: 3") };
  await reportWrites(stage, async () => stage.setpoint.reaches(await stage.repo.commit(changes, "Add a replica")));
  await stage.cluster.kubectl(["rollout", "status", "deployment/storefront"]);
  await kubectl(stage, "get deployment storefront");
}

async function prune(stage: Stage) {
  say("We delete summer-sale.yaml from Git. The agent deletes its object from the cluster: that is a prune.");
  const changes = { "summer-sale.yaml": null };
  await reportWrites(stage, async () => stage.setpoint.reaches(await stage.repo.commit(changes, "End the sale")));
  await kubectl(stage, "get configmaps");
}

async function drift(stage: Stage) {
  const settings = configMap("storefront-settings");
  const restored = async () => (await stage.cluster.get(settings))?.data.CURRENCY === "EUR";
  say("Someone changes the currency in the cluster, behind Git's back. The agent sees it and puts it back.");
  await reportWrites(stage, async () => {
    await kubectl(stage, `patch configmap storefront-settings -p '{"data":{"CURRENCY":"USD"}}'`);
    await waitFor("the currency to be restored", restored, { explain: stage.setpoint.output });
  });
  await kubectl(stage, "get configmap storefront-settings -o jsonpath={.data.CURRENCY}");
}

async function resync(stage: Stage) {
  const { setpoint } = stage;
  say("An annotation asks for a resync: fetch now and apply everything again, changed or not.");
  await reportWrites(stage, async () => {
    await kubectl(stage, `-n ${setpoint.namespace} annotate configmap shop-status setpoint.dev/resync=1`);
    await setpoint.until("finish the resync", ({ lastResync }) => lastResync === "1");
  });
}

async function badRelease(stage: Stage, node: SimulatedNode) {
  const lines = ["cart 2.0 is starting", "FATAL: the setting CART_STORE is required since 2.0, and is not set"];
  node.program(BAD_IMAGE, { lines, exitCode: 1 });
  say("We commit a new image for the cart, and the simulated node has it crash. The status says what ails:");
  const changes = { "cart.yaml": files["cart.yaml"].replace(GOOD_IMAGE, BAD_IMAGE) };
  await untilHealth(stage, await stage.repo.commit(changes, "Release cart 2.0"), "Degraded");
  await showSetpoint(stage, "status shop");
  say("The logs say why, the unhealthy first:");
  await showSetpoint(stage, "logs shop");
  await showSetpoint(stage, "events shop --warnings");
}

async function recovery(stage: Stage) {
  say("We revert that commit, and the shop is Healthy again.");
  const commit = await stage.repo.commit({ "cart.yaml": files["cart.yaml"] }, "Revert cart 2.0");
  await untilHealth(stage, commit, "Healthy");
  await showSetpoint(stage, "status");
}

const STEPS = {
  "First sync": firstSync,
  "A change": change,
  "A prune": prune,
  "A hand edit": drift,
  "A resync": resync,
  "A bad release": badRelease,
  "The way back": recovery,
};

export async function tour(stage: Stage, node: SimulatedNode) {
  for (const [index, [title, step]] of Object.entries(STEPS).entries()) {
    console.log(styleText("bold", `\n${index + 1}. ${title}`));
    await step(stage, node);
  }
}

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { styleText } from "node:util";
import { configMap } from "../test/harness/objects.ts";
import { projectRoot } from "../test/harness/processes.ts";
import type { Stage } from "../test/harness/stage.ts";
import { waitFor } from "../test/harness/wait.ts";

const shop = join(projectRoot, "examples", "shop");
const files = Object.fromEntries(readdirSync(shop).map((name) => [name, readFileSync(join(shop, name), "utf8")]));

const say = (text: string) => console.log(text.replace(/^(?=.)/gm, "   "));

async function kubectl({ cluster }: Stage, command: string) {
  const args = command.replaceAll("'", "").split(" ");
  say(`\n${styleText("cyan", `$ kubectl ${command}`)}\n${await cluster.kubectl(args)}\n`);
}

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
  await setpoint.reaches(commit);
  await kubectl(stage, "get deployments,services,configmaps");
  say("The cluster now holds what Git declares. (It has no nodes, so no pod becomes ready.)");
  say("The agent reports in a ConfigMap:");
  await kubectl(stage, `-n ${setpoint.namespace} get configmaps -L setpoint.dev/phase`);
}

async function change(stage: Stage) {
  say("We commit `replicas: 3` in storefront.yaml. The agent writes only what the commit changed.");
  const changes = { "storefront.yaml": files["storefront.yaml"].replace("replicas: 2", "replicas: 3") };
  await reportWrites(stage, async () => stage.setpoint.reaches(await stage.repo.commit(changes, "Add a replica")));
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

const STEPS = {
  "First sync": firstSync,
  "A change": change,
  "A prune": prune,
  "A hand edit": drift,
  "A resync": resync,
};

export async function tour(stage: Stage) {
  for (const [index, [title, step]] of Object.entries(STEPS).entries()) {
    console.log(styleText("bold", `\n${index + 1}. ${title}`));
    await step(stage);
  }
}

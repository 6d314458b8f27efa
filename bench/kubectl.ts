import { createHash } from "node:crypto";
import { join } from "node:path";
import { crd, customResource } from "../test/harness/objects.ts";
import { run, scratchDir } from "../test/harness/processes.ts";
import { gitEnv } from "../test/harness/repo.ts";
import type { Stage } from "../test/harness/stage.ts";
import { timeMs } from "./measure.ts";

const GROUP = "bench.example.com";
const APPLY = `apply --server-side --validate=false --prune --applyset=parents.${GROUP}/app --recursive -f .`.split(
  " ",
);

// kubectl lets a set span namespaces only if its parent is a cluster-scoped custom resource.
async function createParent({ cluster }: Stage) {
  const parents = crd("Parent", GROUP, {
    scope: "Cluster",
    labels: { "applyset.kubernetes.io/is-parent-type": "true" },
  });
  const id = `applyset-${createHash("sha256").update(`app..Parent.${GROUP}`).digest("base64url")}-v1`;
  const labels = { "applyset.kubernetes.io/id": id };
  const annotations = {
    "applyset.kubernetes.io/tooling": "kubectl/v1.34",
    "applyset.kubernetes.io/contains-group-kinds": "",
  };
  await cluster.create(parents);
  await cluster.create(customResource(parents, "app", {}, { labels, annotations }), "kubectl-applyset");
}

/** The peer: git, then kubectl, timed as whole processes. */
export async function kubectlPeer(stage: Stage) {
  const { controlPlane, repo } = stage;
  const user = controlPlane.claimUser();
  const home = scratchDir("peer");
  const clone = join(home, "clone");
  const env = { ...gitEnv, HOME: home, KUBECONFIG: controlPlane.kubeconfig(user), KUBECTL_APPLYSET: "true" };
  await createParent(stage);

  async function applyAfter(...gitArgs: string[]) {
    const requests = controlPlane.markAudit(user);
    const ms = await timeMs(async () => {
      await run("git", gitArgs, { env });
      await run(controlPlane.tools.kubectl, APPLY, { env, cwd: clone });
    });
    return { ms, requests: (await requests()).length };
  }

  return {
    firstSync: () => applyAfter("clone", "--depth=1", repo.url, clone),
    nextSync: () => applyAfter("-C", clone, "pull", "--ff-only"),
  };
}

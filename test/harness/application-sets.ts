import { entryOf } from "../../src/inputs/labelled.ts";
import { select } from "../../src/inputs/store.ts";
import { applicationSet as translate } from "../../src/interpret/argocd/application-set.ts";
import { Renderer } from "../../src/render/renderer.ts";
import { parseSettings } from "../../src/settings/file.ts";
import { type KubeObject, object, secret } from "./objects.ts";
import { snapshotOf } from "./snapshot.ts";

export const OWN_SERVER = "https://kubernetes.default.svc";

export const applicationSet = (name: string, namespace: string, spec: object, extra = {}) =>
  object("argoproj.io/v1alpha1", "ApplicationSet", name, { spec }, { namespace, ...extra });

export function clusterSecret(name: string, namespace: string, { server = OWN_SERVER, labels = {}, annotations = {} }) {
  const marked = { "argocd.argoproj.io/secret-type": "cluster", ...labels };
  return secret(
    name.toLowerCase().replaceAll(" ", "-"),
    { name, server, config: "{}" },
    { namespace, labels: marked, annotations },
  );
}

export function translationOf(set: KubeObject) {
  const ref = { group: "argoproj.io", kind: set.kind, namespace: set.metadata.namespace, name: set.metadata.name };
  const copy = { tool: "argocd", ref, object: set, parent: "root", root: "root", above: [] };
  const around = {
    root: { repo: "https://git.example/root" },
    find: () => undefined,
    all: () => [],
    ofClusters: (ask) => ask({ all: [] }),
  };
  return translate(copy as never, around as never);
}

/** What Setpoint makes of the set, with these files in Git and these Secrets in the cluster. */
export async function applicationsOf(set: KubeObject, files: object = {}, secrets: KubeObject[] = []): Promise<any[]> {
  const { entry, unsupported, mistakes = [] } = translationOf(set);
  const problems = [...mistakes, ...unsupported.filter(({ stops }) => stops).map(({ field }) => field)];
  if (problems.length > 0) throw new Error(problems.join(" "));
  const sync = { name: "set", repo: "https://git.example/app", generate: entry!.generate };
  const settings = parseSettings(JSON.stringify({ syncs: [sync] }), "/setpoint.yaml");
  const read = async (ref) => select(ref, new Map(secrets.map((it) => entryOf(it as never))));
  const renderer = new Renderer(settings.syncs[0], { inputs: { read }, agentOnly: settings } as never);
  const snapshot = snapshotOf(files);
  const { manifests } = await renderer
    .render(snapshot, { fresh: false }, new AbortController().signal)
    .finally(() => renderer.close());
  return manifests.map(({ body }) => body);
}

import { isOwnServer } from "../../clusters/declared.ts";
import { HOME } from "../../model/cluster.ts";

/** What Argo CD calls the cluster that it runs in. */
export const OWN_CLUSTER = { name: HOME, server: "https://kubernetes.default.svc" } as const;

export function isOwnCluster({ name, server }: { name?: string | undefined; server?: string | undefined }): boolean {
  return server ? isOwnServer(server) : name === OWN_CLUSTER.name;
}

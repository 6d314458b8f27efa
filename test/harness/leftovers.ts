import pMap from "p-map";
import { resourcePath } from "./api.ts";
import { type AuditedRequest, isWrite } from "./audit.ts";
import type { Cluster } from "./cluster.ts";

const pathOf = ({ group, version, resource, namespace, name }: AuditedRequest) =>
  resourcePath(group ? `${group}/${version}` : version!, resource!, namespace, name);

const createdAnObject = (request: AuditedRequest) =>
  isWrite(request) && request.code === 201 && request.name && !request.subresource;

/** Deletes what the client and the audited requests created. Namespaces finish terminating in the background. */
export async function deleteLeftovers(cluster: Cluster, requests: AuditedRequest[]) {
  const paths = new Set([...cluster.created, ...requests.filter(createdAnObject).map(pathOf)]);
  const goesWithItsNamespace = (path: string) => paths.has(`/api/v1${/\/namespaces\/[^/]+(?=\/)/.exec(path)?.[0]}`);
  const roots = [...paths].filter((path) => !goesWithItsNamespace(path));
  await pMap(roots, (path) => cluster.api.send("DELETE", path), { concurrency: 8 });
}

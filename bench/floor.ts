import { partition } from "es-toolkit";
import pMap from "p-map";
import { bodyOf, connectApi, resourcePath } from "../test/harness/api.ts";
import type { KubeObject } from "../test/harness/objects.ts";
import type { Stage } from "../test/harness/stage.ts";
import { timeMs } from "./measure.ts";
import type { Files } from "./workload.ts";

const IN_FLIGHT = 16;
const HEADERS = {
  "content-type": "application/apply-patch+yaml",
  accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
};

function toRequest(object: KubeObject) {
  const { apiVersion, kind, metadata } = object;
  const path = resourcePath(apiVersion, `${kind.toLowerCase()}s`, metadata.namespace, metadata.name);
  return { path: `${path}?fieldManager=floor&force=true`, body: JSON.stringify(object) };
}

/** What the API server alone needs: concurrent applies of ready-made bodies, with no Git, parsing or pruning. */
export async function timeFloor({ controlPlane }: Stage, files: Files) {
  const api = connectApi(controlPlane, controlPlane.token(controlPlane.claimUser()));
  const stages = partition(Object.values(files), ({ kind }) => kind === "Namespace").map((part) => part.map(toRequest));
  const apply = async ({ path, body }: ReturnType<typeof toRequest>) =>
    void bodyOf(await api.send("PATCH", path, body, HEADERS));
  return timeMs(async () => {
    for (const requests of stages) await pMap(requests, apply, { concurrency: IN_FLIGHT });
  }).finally(api.close);
}

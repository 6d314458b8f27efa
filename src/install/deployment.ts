import { NAME, SECRETS } from "../model/installation.ts";
import type { JsonObject } from "../model/json.ts";
import { head, PORTS, SECRETS_FOLDER, SELECTOR, SETTINGS, type Installation } from "./parts.ts";

const CACHE_FOLDER = "/var/cache/setpoint";
/** The cache and the logs. GKE Autopilot lowers the limit to the request, so both are this. */
const DISK = { "ephemeral-storage": "3Gi" };

/** It depends on neither the settings nor the credentials, so that a change of those restarts no pod. */
export function deployment({ namespace, image, replicas }: Installation): JsonObject {
  return {
    ...head("apps/v1", "Deployment", namespace),
    spec: {
      replicas,
      // A pod that cannot start must not replace one that could still apply the fix from Git.
      strategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } },
      minReadySeconds: 10,
      selector: { matchLabels: SELECTOR },
      template: { metadata: { labels: SELECTOR }, spec: pod(image) },
    },
  };
}

function pod(image: string): JsonObject {
  return {
    serviceAccountName: NAME,
    enableServiceLinks: false,
    nodeSelector: { "kubernetes.io/os": "linux" },
    topologySpreadConstraints: ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map((topologyKey) => ({
      topologyKey,
      maxSkew: 1,
      whenUnsatisfiable: "ScheduleAnyway",
      labelSelector: { matchLabels: SELECTOR },
      matchLabelKeys: ["pod-template-hash"],
    })),
    // No user or group is named: the image has its own, and OpenShift admits only those that it chooses itself.
    securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
    containers: [container(image)],
    volumes: [
      { name: "settings", configMap: { name: NAME } },
      ...Object.values(SECRETS).map((name) => ({
        name,
        // With no `fsGroup` the files are root's. The pod has one user, so this shows them to nobody else.
        secret: { secretName: name, optional: true, defaultMode: 0o444 },
      })),
      { name: "cache", emptyDir: { sizeLimit: "2Gi" } },
      // Decrypted files pass through here, and must not reach the node's disk.
      { name: "tmp", emptyDir: { medium: "Memory", sizeLimit: "512Mi" } },
    ],
  };
}

function container(image: string): JsonObject {
  return {
    name: NAME,
    image,
    args: [
      "run",
      `--config=${SETTINGS.folder}/${SETTINGS.file}`,
      `--cache-dir=${CACHE_FOLDER}`,
      `--listen=:${PORTS.metrics}`,
    ],
    ports: Object.entries(PORTS).map(([name, containerPort]) => ({ name, containerPort })),
    readinessProbe: probe("/readyz", { periodSeconds: 5, failureThreshold: 3 }),
    // On a starved node a healthy process can be slow to answer, and a restart only adds work.
    livenessProbe: probe("/healthz", { periodSeconds: 15, failureThreshold: 8 }),
    resources: {
      requests: { cpu: "100m", memory: "256Mi", ...DISK },
      limits: { cpu: "2", memory: "1Gi", ...DISK },
    },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: [
      { name: "settings", mountPath: SETTINGS.folder, readOnly: true },
      ...Object.values(SECRETS).map((name) => ({ name, mountPath: `${SECRETS_FOLDER}/${name}`, readOnly: true })),
      { name: "cache", mountPath: CACHE_FOLDER },
      { name: "tmp", mountPath: "/tmp" },
    ],
  };
}

function probe(path: string, timing: JsonObject): JsonObject {
  return { httpGet: { path, port: "metrics" }, timeoutSeconds: 5, ...timing };
}

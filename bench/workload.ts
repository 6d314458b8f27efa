import { range } from "es-toolkit";
import {
  configMap,
  deployment,
  type KubeObject,
  namespace,
  secret,
  service,
  serviceAccount,
} from "../test/harness/objects.ts";

export type Files = Record<string, KubeObject>;

export const TEAMS = range(10).map((n) => `team-${n}`);

const teamOf = (app: number) => TEAMS[app % TEAMS.length];

export const appFolder = (app: number) => `${teamOf(app)}/app-${app}`;

function appObjects(app: number, release: string) {
  const name = `app-${app}`;
  const extra = { namespace: teamOf(app), labels: { app: name }, annotations: { "example.com/release": release } };
  const container = {
    ports: [{ name: "http", containerPort: 8080 }],
    envFrom: [{ configMapRef: { name } }, { secretRef: { name } }],
    readinessProbe: { httpGet: { path: "/ready", port: "http" } },
    resources: { requests: { cpu: "100m", memory: "128Mi" }, limits: { memory: "256Mi" } },
  };
  return [
    configMap(name, { LOG_LEVEL: "info", RELEASE: release }, extra),
    secret(name, { TOKEN: `token-of-${name}` }, extra),
    service(name, extra),
    deployment(name, { replicas: 2, container, ...extra }),
    serviceAccount(name, extra),
  ];
}

/** The first `count` of an app's five objects, a file each. A new `release` changes every one. */
export const appFiles = (app: number, count = 5, release = "first"): Files =>
  Object.fromEntries(
    appObjects(app, release)
      .slice(0, count)
      .map((object) => [`${appFolder(app)}/${object.kind.toLowerCase()}.yaml`, object]),
  );

export const mergeFiles = (parts: Files[]): Files => Object.fromEntries(parts.flatMap(Object.entries));

// kubectl applies files in the order of their names, so each Namespace has to sort before its contents.
export const namespaceFiles = (): Files =>
  Object.fromEntries(TEAMS.map((team) => [`${team}/00-namespace.yaml`, namespace(team)]));

/** `size` objects, and their ten namespaces. */
export const workload = (size: number, release?: string) =>
  mergeFiles([namespaceFiles(), ...range(Math.ceil(size / 5)).map((app) => appFiles(app, 5, release))]);

/** Changes one app's ConfigMap and nothing else. */
export const oneChange = (app: number, release: string) => appFiles(app, 1, release);

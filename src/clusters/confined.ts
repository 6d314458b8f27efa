// Whoever can write a Secret must not be able to run a program in the agent's pod, or to send its files to a server.

import { pick, pickBy } from "es-toolkit";
import { listAt, objectAt, textAt, type Json, type JsonObject } from "../model/json.ts";
import { printable } from "../model/text.ts";
import { matchesWildcard } from "../model/wildcard.ts";
import type { ExecPlugin } from "./settings.ts";

const INLINE = {
  cluster: ["server", "certificate-authority-data", "insecure-skip-tls-verify", "tls-server-name", "proxy-url"],
  user: ["token", "username", "password", "client-certificate-data", "client-key-data"],
  impersonation: ["as", "as-uid", "as-groups", "as-user-extra"],
};
const FILES = ["certificate-authority", "client-certificate", "client-key", "tokenFile", "token-file"];

/**
 * A kubeconfig of one context, with nothing but what is written in it and a plugin that the agent allows. Or else words
 * that follow the name of its Secret, and say why there is none.
 */
export function confined(
  kubeconfig: Json | undefined,
  wanted: string | undefined,
  plugins: readonly ExecPlugin[],
): JsonObject | string {
  const names = listAt(kubeconfig, "contexts").map((it) => textAt(it, "name"));
  if (names.length === 0) return "is no kubeconfig: it has no context.";
  const name = wanted ?? (textAt(kubeconfig, "current-context") || (names.length === 1 ? names[0] : undefined));
  if (name === undefined) return "has several contexts, and no current one.";
  if (!names.includes(name)) return `has no context "${printable(name, 80)}".`;
  const entry = (type: string, called: string | undefined): JsonObject => {
    const found = listAt(kubeconfig, `${type}s`).find((it) => textAt(it, "name") === called);
    return pickBy(objectAt(found, type), Boolean);
  };
  const context = entry("context", name);
  const [cluster, user] = [entry("cluster", textAt(context, "cluster")), entry("user", textAt(context, "user"))];
  const server = textAt(cluster, "server") ?? "";
  if (!/^https?:\/\//i.test(server) || !URL.canParse(server)) return "gives no server URL.";

  const file = FILES.find((key) => key in cluster || key in user);
  if (file) return `names a file in "${file}", and a Secret may not have the agent read one. Put the content inline.`;
  const isToken = textAt(user, "auth-provider", "name") === "oidc";
  if (user["auth-provider"] && !isToken)
    return 'has an "auth-provider", which would run a program or read a file. Use a token, or an exec plugin.';
  const exec = user.exec ? pluginIn(objectAt(user, "exec"), cluster, plugins) : undefined;
  if (typeof exec === "string") return exec;

  const token = user.token ?? textAt(user, "auth-provider", "config", "id-token");
  return {
    "current-context": name,
    contexts: [{ name, context: { cluster: "only", user: "only" } }],
    clusters: [{ name: "only", cluster: pick(cluster, INLINE.cluster) }],
    users: [{ name: "only", user: { ...pick(user, [...INLINE.user, ...INLINE.impersonation]), token, exec } }],
  };
}

function pluginIn(exec: JsonObject, cluster: JsonObject, plugins: readonly ExecPlugin[]): JsonObject | string {
  const command = textAt(exec, "command") ?? "";
  const [args, env] = [listAt(exec, "args"), listAt(exec, "env")];
  const server = new URL(textAt(cluster, "server") ?? "");
  const steps: [string, (it: ExecPlugin) => boolean][] = [
    ["it", (it) => it.command === command],
    ["these arguments", (it) => it.args.length === args.length && it.args.every((arg, at) => fits(arg, args[at]))],
    ["its variables", (it) => env.every((variable) => it.env.includes(textAt(variable, "name") ?? ""))],
    [`the host ${server.host}`, (it) => it.servers.some((host) => fits(host.toLowerCase(), server.host))],
    // With its own authority, the proxy could read what the plugin has issued.
    ['a "proxy-url"', () => !("proxy-url" in cluster)],
  ];
  let allowed = plugins;
  for (const [what, allows] of steps) {
    allowed = allowed.filter(allows);
    if (allowed.length === 0)
      return `logs in by running "${printable(command, 80)}", and a Secret may not run a program: no entry of the agent's "execPlugins" allows ${what}.`;
  }
  return { ...pick(exec, ["apiVersion", "provideClusterInfo"]), command, args, env, interactiveMode: "Never" };
}

/** A `*` never stands for an option. */
function fits(pattern: string, text: Json | undefined): boolean {
  return (
    typeof text === "string" && matchesWildcard(pattern, text) && (pattern.startsWith("-") || !text.startsWith("-"))
  );
}

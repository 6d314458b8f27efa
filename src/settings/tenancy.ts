import * as z from "zod";
import { pluginName } from "../agent-only/plugins.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import type { Tenancy } from "../model/tenancy.ts";
import { dnsLabel } from "./fleet.ts";
import type { Mistake } from "./templates.ts";

const LABEL = "[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?";
const NAME = `${LABEL}(?:\\.${LABEL})*`;

const accountName = z
  .string()
  .regex(new RegExp(`^(?:${LABEL}/)?${NAME}$`), "must be namespace/name, or a name in the sync's targetNamespace");

const namespaces = z
  .array(z.string().regex(/^[-a-z0-9*]{1,63}$/, "must be a namespace's name, in which * stands for any text"))
  .min(1);

const glob = z.string().optional();
const objectPatterns = z
  .array(
    z.strictObject({
      scope: z.enum(["cluster", "namespaced"]).optional(),
      group: glob,
      kind: glob,
      namespace: glob,
      name: glob,
    }),
  )
  .optional();

export const limit = z.strictObject({
  name: z.string().min(1).describe("What messages call it"),
  repos: z.array(z.string()).optional().describe("Globs of the addresses that the syncs which it declares may read"),
  clusters: z
    .array(z.string())
    .optional()
    .describe("Globs of the clusters that the syncs which it declares may deploy to"),
  allow: objectPatterns.describe("Each object must match one of these. Each text is a glob, and `!` turns it round"),
  deny: objectPatterns.describe("No object may match one of these"),
});

export const tenancyOptions = {
  serviceAccount: accountName
    .optional()
    .describe("Whom to impersonate: `namespace/name`, or a name in `targetNamespace`"),
  allowedNamespaces: namespaces.optional().describe("The only namespaces that it may touch. Names or globs"),
  limits: z.array(limit).optional().describe("What it, and each sync that it declares, may apply. All must hold"),
  commitStatuses: z.boolean().optional().describe("Whether `notifications` may post statuses on `repo`. Default: true"),
};

const tenant = z.strictObject({
  name: dnsLabel.describe("Its definitions and their syncs are named this, or this and a dash and more"),
  serviceAccounts: z
    .array(z.string().regex(new RegExp(`^${LABEL}/${NAME}$`), "must be namespace/name"))
    .min(1)
    .describe("What its definitions may run as. The first is the default"),
  allowedNamespaces: namespaces.optional().describe("The most that they may touch. Default: what RBAC allows"),
  repos: z
    .array(z.string().min(1))
    .min(1)
    .optional()
    .describe("Addresses at or under which `repo` must be. Only these get commit statuses"),
  clusters: z
    .array(z.string().min(1))
    .min(1)
    .optional()
    .describe("Where they may deploy. Names or globs. Default: only `in-cluster`, the agent's own"),
  dependsOn: z.array(dnsLabel).default([]).describe("Syncs of others that they may wait for, and so see the status of"),
  plugins: z.array(pluginName).optional().describe("Those of the agent's `plugins` that they may use"),
  allow: z
    .array(z.enum(["adoptForce", "helmCharts", "remoteBases", "defaultRepo"]))
    .default([])
    .describe("Opt-ins. `defaultRepo` lends them `repo` and `auth` from `defaults`"),
});

export type Tenant = z.output<typeof tenant>;

export const tenantOptions = {
  defaultServiceAccount: accountName.optional().describe("For every sync that names no `serviceAccount`"),
  tenants: z
    .array(tenant)
    .min(1)
    .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, "must each have a name of their own")
    .optional()
    .describe("What each definition may be. One that belongs to none of them is refused"),
};

export function withFullAccount<T extends Tenancy & { readonly targetNamespace: string }>(sync: T): T {
  const { serviceAccount: name, targetNamespace } = sync;
  return name && !name.includes("/") ? { ...sync, serviceAccount: `${targetNamespace}/${name}` } : sync;
}

/** Fences in the file that a definition could step over. */
export function looseFences(
  { allowDefinitions, tenants }: { allowDefinitions: boolean; tenants?: readonly Tenant[] | undefined },
  defaults: JsonObject,
): Mistake[] {
  const account = textAt(defaults, "serviceAccount");
  if (!allowDefinitions || tenants || account?.includes("/")) return [];
  const advice = 'List "tenants", or give "defaultServiceAccount" as namespace/name';
  const why =
    account === undefined
      ? "allowedNamespaces" in defaults && "read any Secret with the agent's rights"
      : "choose any namespace's account by its targetNamespace";
  return why ? [{ path: ["allowDefinitions"], message: `would let a definition ${why}. ${advice}` }] : [];
}

import * as z from "zod";
import { inputRef } from "../inputs/settings.ts";
import { HOME } from "../model/cluster.ts";

const word = z.string().min(1);

/** Argo CD takes any text for one, such as an ARN. */
export const clusterName = z.string().regex(/^[^\p{C}]{1,253}$/u, "must be the name of a cluster");

const cluster = z
  .strictObject({
    name: z
      .string()
      .regex(/^[A-Za-z0-9][-\w.]{0,62}$/, "must be up to 63 letters, digits, dashes, dots and underscores")
      .describe("What a sync's `cluster` calls it"),
    kubeconfig: inputRef.optional().describe("How to reach it. Default: it is the agent's own cluster"),
    context: word.optional().describe("Default: the kubeconfig's current one"),
    labels: z.record(word, z.string()).optional().describe("For generators to select by, and as their variables"),
    server: word.optional().describe("What the `destination.server` of an Argo CD Application calls it"),
  })
  .refine(({ name, kubeconfig }) => name !== HOME || !kubeconfig, {
    path: ["name"],
    message: "is that of the agent's own cluster, which takes no kubeconfig",
  });

const plugin = z.strictObject({
  command: word.describe("The program, spelt as the Secret spells it"),
  args: z.array(z.string()).describe("Its arguments, one by one. `*` stands for any text that is no option"),
  env: z.array(word).default([]).describe("The variables that the Secret may set"),
  servers: z
    .array(z.string().regex(/^[-*\w.]+(:\d+)?$/, "must be a host, such as *.eks.amazonaws.com"))
    .min(1)
    .describe("The hosts that may be sent what it issues"),
});

export type ExecPlugin = z.output<typeof plugin>;

export const clusterOptions = {
  clusters: z
    .array(cluster)
    .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, "must each have a name of their own")
    .optional()
    .describe("Clusters that syncs may deploy to"),
  clusterNamespaces: z
    .array(z.string().regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, "must be a namespace's name"))
    .optional()
    .describe("Where labelled Secrets may declare clusters. Default: `namespace`"),
  execPlugins: z.array(plugin).optional().describe("The command lines that a kubeconfig from a Secret may log in with"),
};

type Options = typeof clusterOptions;

export type ClusterSettings = { readonly [Key in keyof Options]?: z.output<Options[Key]> } & {
  /** The agent's own. */
  readonly namespace: string;
  /** Set if a command has found them in a cluster or in a commit, and its user has not named them. */
  readonly isForeign?: boolean;
};

import * as z from "zod";
import { inputRef } from "../inputs/settings.ts";
import { matchesWildcard } from "../model/wildcard.ts";
import { serviceAccounts } from "./lending.ts";

export const SERVICES = ["vault", "awsKms", "gcpKms", "azureKeyVault"] as const;
export type Service = (typeof SERVICES)[number];

/** It cannot be `..`, or hold anything that has a meaning in a URL. */
const NAME = String.raw`[\w*][\w.*-]*`;
const HOST = String.raw`(?:[a-zA-Z\d.-]+|\[[\da-f:]+\])(?::\d+)?`;

/** A key is named as `sops --encrypt` takes it. */
const FORMS: Record<Service, RegExp> = {
  vault: new RegExp(`^https?://${HOST}/v1(?:/${NAME})+/keys/${NAME}$`),
  awsKms: new RegExp(String.raw`^arn:aws[a-z-]*:kms:[a-z\d*-]+:[\d*]+:(?:key|alias)(?:/[\w*-]+)+$`),
  gcpKms: new RegExp(`^projects/${NAME}(?::${NAME})?/locations/${NAME}/keyRings/${NAME}/cryptoKeys/${NAME}$`),
  azureKeyVault: new RegExp(`^https://${HOST}/keys/${NAME}$`),
};

function keyName(service: Service, example: string): z.ZodOptional<z.ZodString> {
  return z
    .string()
    .refine((it) => FORMS[service].test(it) && (!it.startsWith("http") || URL.canParse(it)), `must be like ${example}`)
    .optional()
    .describe(`Such as ${example}. \`*\` stands for any part of a name`);
}

const login = z.strictObject({
  role: z.string().min(1).describe("The role in Vault"),
  path: z
    .string()
    .regex(/^\w[\w.-]*(\/\w[\w.-]*)+$/, "must be like auth/kubernetes/login")
    .default("auth/kubernetes/login")
    .describe("Of a Kubernetes or JWT auth method"),
  jwt: inputRef.optional().describe("Default: the token of the agent's pod"),
});

const written = z.strictObject({
  vault: keyName("vault", "https://vault.example:8200/v1/transit/keys/NAME"),
  awsKms: keyName("awsKms", "arn:aws:kms:REGION:ACCOUNT:key/ID"),
  gcpKms: keyName("gcpKms", "projects/PROJECT/locations/LOCATION/keyRings/RING/cryptoKeys/NAME"),
  azureKeyVault: keyName("azureKeyVault", "https://VAULT.vault.azure.net/keys/NAME"),
  serviceAccounts,
  role: z
    .string()
    .regex(/^arn:aws[a-z-]*:iam::\d+:role\/[\w+=,.@/-]+$/, "must be like arn:aws:iam::ACCOUNT:role/NAME")
    .optional()
    .describe("AWS: the role to assume. One that a file names is not used"),
  profile: z.string().min(1).optional().describe("AWS: the profile of the agent's identity"),
  token: inputRef.optional().describe("Vault: the agent's token"),
  login: login.optional().describe("Vault: how the agent gets a token"),
  ca: inputRef.optional().describe("Vault: its certificate authority, in PEM"),
});

export type KeyService = z.output<typeof written>;

const ONLY_WITH = [
  ["role", "awsKms"],
  ["profile", "awsKms"],
  ["token", "vault"],
  ["login", "vault"],
  ["ca", "vault"],
] as const;

const keyService = written.superRefine((entry, context) => {
  const refuse = (message: string, ...path: string[]): void => context.addIssue({ code: "custom", message, path });
  if (SERVICES.filter((it) => entry[it] !== undefined).length !== 1)
    refuse(`must have exactly one of ${SERVICES.join(", ")}`);
  for (const [key, service] of ONLY_WITH) if (entry[key] && !entry[service]) refuse(`is only for ${service}`, key);
  if (entry.token && entry.login) refuse("can have token or login, not both");
});

export const keyServiceOptions = {
  keyServices: z.array(keyService).optional().describe("The keys in Vault or a cloud that a SOPS file may name"),
};

/** The entries that list a key. `name` comes from Git, and matches nothing unless it has the service's form. */
export function entriesFor(all: readonly KeyService[], service: Service, name: string): KeyService[] {
  if (name.length > 512 || name.includes("*") || !FORMS[service].test(name)) return [];
  return all.filter((entry) => matchesWildcard(entry[service] ?? "", name, "[^/:]"));
}

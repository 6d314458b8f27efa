import * as z from "zod";
import { FORGE_TYPES } from "../model/forge.ts";
import { ca, githubApp } from "../inputs/auth.ts";
import { inputRef } from "../inputs/settings.ts";
import { LISTEN_FORM, parseListen } from "../net/listen-address.ts";
import { duration } from "./duration.ts";

export const NOTICE_KINDS = [
  "applied",
  "failed",
  "recovered",
  "degraded",
  "healthy",
  "blocked",
  "held",
  "drifted",
  "repaired",
  "suspended",
  "resumed",
] as const;
export type NoticeKind = (typeof NOTICE_KINDS)[number];

export const USUAL_GRACE = "2m";

const listen = z.string().refine(parseListen, LISTEN_FORM);
const host = z.string().regex(/^[\w.-]+$/, "must be a host name, with no scheme or port");
const httpUrl = z
  .string()
  .refine(
    (text) => /^https?:\/\/[^@?#]+$/.test(text) && URL.canParse(text),
    "must be an HTTP(S) URL with no credentials or query",
  );

const webhooks = z
  .strictObject({
    listen: listen.describe("Where to receive push webhooks"),
    secret: inputRef
      .optional()
      .describe("What the Git host signs with, or sends as its token. Without it, only Flux's Receivers are served"),
    previousSecret: inputRef.optional().describe("Also accepted, while `secret` is being rotated"),
    hostAliases: z
      .record(z.string(), host)
      .default({})
      .describe("From a host name in webhooks to the name that `repo` uses for the same server"),
  })
  .refine((it) => it.secret ?? !it.previousSecret, { path: ["previousSecret"], error: "needs `secret` beside it" });

const serverUrl = httpUrl.describe("The server. Only syncs whose `repo` is on its host get statuses");
const gitHost = z.strictObject({
  token: inputRef.describe("A token that may write commit statuses"),
  apiUrl: httpUrl.optional().describe("Default: the API of `url`"),
});
const app = githubApp.pick({ appId: true, privateKey: true });
const github = gitHost
  .partial({ token: true })
  .extend({ url: serverUrl.default("https://github.com"), app: app.optional().describe("In place of `token`") })
  .refine((it) => !it.token !== !it.app, "must have exactly one of token, app");
const gitlab = gitHost.extend({ url: serverUrl.default("https://gitlab.com") });

const SERVICES = ["slack", "webhook", "github", "gitlab"] as const;

const target = z
  .strictObject({
    name: z
      .string()
      .regex(/^[\w.-]{1,63}$/, "must be up to 63 letters, digits, dots and dashes")
      .describe("Names the target in logs and metrics"),
    slack: z
      .strictObject({ url: inputRef.describe("The URL of an incoming webhook, which is a secret") })
      .optional()
      .describe("Posts messages to Slack"),
    webhook: z
      .strictObject({
        url: httpUrl.optional().describe("Where to post"),
        urlFrom: inputRef.optional().describe("In place of `url`, if that is a secret"),
        secret: inputRef.describe("What to sign with"),
      })
      .refine((it) => !it.url !== !it.urlFrom, "must have exactly one of url, urlFrom")
      .optional()
      .describe("Posts JSON, signed as Standard Webhooks specifies"),
    github: github.optional().describe("Sets commit statuses on GitHub"),
    gitlab: gitlab.optional().describe("Sets commit statuses on GitLab"),
    ca,
    syncs: z.array(z.string().min(1)).min(1).optional().describe("Names or globs. Default: every sync"),
    clusters: z.array(z.string().min(1)).min(1).optional().describe("Only syncs in these clusters: names or globs"),
    labels: z.record(z.string(), z.string()).default({}).describe("Only syncs that have all of these labels"),
    events: z
      .array(z.enum(NOTICE_KINDS))
      .min(1)
      .optional()
      .describe("For `slack` and `webhook`. Default: all but `repaired`"),
  })
  .refine((it) => SERVICES.filter((key) => it[key]).length === 1, `must have exactly one of ${SERVICES.join(", ")}`)
  .refine((it) => !it.events || !(it.github ?? it.gitlab), {
    path: ["events"],
    error: "does not apply to commit statuses, which would stay pending; remove it",
  });

const notifications = z.strictObject({
  cluster: z
    .string()
    .regex(/^[\w.:@/-]{1,100}$/, "must be up to 100 letters, digits and . : @ / _ -")
    .describe("What notifications call the agent's own cluster"),
  grace: duration("0s", "1d")
    .default(USUAL_GRACE)
    .describe("How long an outage of Git, a chart repository or a cluster lasts before it is told"),
  targets: z
    .array(target)
    .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, "must each have a name of their own")
    .describe("Where notifications go"),
});

const forge = z.strictObject({
  type: z.enum(FORGE_TYPES).exclude(["bitbucket"]).describe("Which software it runs"),
  url: httpUrl.describe("Its web site. Commits of every `repo` on its host link there"),
});

export const onCallOptions = {
  forges: z.array(forge).optional().describe("Git servers of your own, so that commits can link to them"),
  listen: listen.optional().describe("Where to serve /healthz, /readyz and /metrics. Default: nowhere"),
  webhooks: webhooks.optional().describe("Receives push webhooks, on a port of their own"),
  notifications: notifications.optional().describe("Tells other services when a sync's state changes"),
};

export type WebhookSettings = z.output<typeof webhooks>;
export type NotificationSettings = z.output<typeof notifications>;
export type TargetSettings = z.output<typeof target>;
export type GithubSettings = z.output<typeof github>;
export type GitlabSettings = z.output<typeof gitlab>;

import { LRUCache } from "lru-cache";
import { readValue } from "../inputs/value.ts";
import { SyncError } from "../model/errors.ts";
import { printable } from "../model/text.ts";
import type { GithubSettings, GitlabSettings } from "../settings/on-call.ts";
import { apiOf, InstallationTokens } from "../source/git/github-app.ts";
import { commitOf } from "../model/source-id.ts";
import { isCommitId } from "../source/git/refs.ts";
import { projectOn } from "../source/git/repo-name.ts";
import type { PendingNotification, PendingStatus } from "./backlog.ts";
import type { Channel, ChannelOptions, Delivery } from "./channel.ts";
import { gitlabRefs } from "./gitlab-refs.ts";
import { Undelivered } from "./http-poster.ts";

const GITHUB_STATES = { pending: "pending", success: "success", failure: "failure", superseded: "error" };
const GITLAB_STATES = { pending: "running", success: "success", failure: "failed", superseded: "canceled" };
const GITHUB_FULL =
  "A commit has had GitHub's limit of 1,000 statuses from one sync, and keeps the last. Look for a sync whose health flaps.";

export function github(settings: GithubSettings, options: ChannelOptions): Channel<PendingStatus> {
  const { url, apiUrl = apiOf(new URL(url)), token, app } = settings;
  const installations = new LRUCache<string, InstallationTokens>({
    max: 1000,
    memoMethod: (project) =>
      new InstallationTokens(new URL(`${new URL(url).origin}/${project}`), async (request) => {
        const { code, body } = await options.poster.send(request);
        return { status: code, body: Buffer.from(body) };
      }),
  });
  async function tokenFor(project: string): Promise<string> {
    if (!app) return token ? readValue(options.inputs, token) : "";
    const login = { apiUrl, appId: app.appId, appKey: await readValue(options.inputs, app.privateKey) };
    // An app that is not installed on the repository is refused for good, as a token with no rights there is.
    const tokens = installations.memo(project);
    return tokens.get(login).catch((error: unknown) => {
      throw error instanceof SyncError ? new Undelivered(error.message) : error;
    });
  }
  return {
    takes: (item) => projectOf(item, url) !== undefined,
    mostAtOnce: 1,
    // GitHub asks for a second between writes.
    pauseMs: (sent) => (sent === 0 ? 0 : 1000),
    async buildRequest([item]) {
      const [commit, { state, description }] = [commitOf(item.commit), item];
      const { project, context } = await addressOf(item, url, options);
      return {
        url: `${trimmed(apiUrl)}/repos/${project.split("/").map(encodeURIComponent).join("/")}/statuses/${commit}`,
        headers: { accept: "application/vnd.github+json", authorization: `Bearer ${await tokenFor(project)}` },
        body: JSON.stringify({ state: GITHUB_STATES[state], context, description: fitted(description, 140) }),
      };
    },
    explain: (body) => (body.includes("maximum number of statuses") ? GITHUB_FULL : undefined),
  };
}

export function gitlab({ url, apiUrl, token }: GitlabSettings, options: ChannelOptions): Channel<PendingStatus> {
  const api = trimmed(apiUrl ?? `${trimmed(url)}/api/v4`);
  const refOf = gitlabRefs(options.poster);
  return {
    takes: (item) => projectOf(item, url) !== undefined,
    mostAtOnce: 1,
    pauseMs: (sent) => (sent === 0 ? 0 : 200),
    async buildRequest([item]) {
      const [commit, { permit, state, description }] = [commitOf(item.commit), item];
      const { project, context } = await addressOf(item, url, options);
      const projectUrl = `${api}/projects/${encodeURIComponent(project)}`;
      const headers = { "private-token": await readValue(options.inputs, token) };
      const status = { state: GITLAB_STATES[state], name: context, description: fitted(description, 255) };
      const body = JSON.stringify({ ...status, ref: await refOf({ projectUrl, headers, commit, ref: permit.ref }) });
      return { url: `${projectUrl}/statuses/${commit}`, headers, body };
    },
    isRepeat: (code, body) => code === 400 && body.includes("Cannot transition status"),
  };
}

/** The repository's path on the server. The token goes to the server of the settings alone, whatever `repo` a sync names. */
function projectOf(item: PendingNotification, url: string): string | undefined {
  return "commit" in item && isCommitId(commitOf(item.commit)) ? projectOn(url, item.permit.repo) : undefined;
}

async function addressOf(
  item: Delivery<PendingStatus>,
  url: string,
  { cluster, permits }: ChannelOptions,
): Promise<{ project: string; context: string }> {
  const project = projectOf(item, url);
  if (project === undefined || !(await permits.isValid(item.sync, item.permit)))
    throw new Undelivered(`The sync ${item.sync} may not set commit statuses on the repository that its status names.`);
  return { project, context: `setpoint/${item.permit.cluster ?? cluster}/${item.sync}` };
}

/** GitHub refuses a longer description, and any character outside the Basic Multilingual Plane. */
function fitted(text: string, mostChars: number): string {
  return printable(text.replaceAll(/[\u{10000}-\u{10FFFF}]/gu, "\uFFFD"), mostChars);
}

function trimmed(url: string): string {
  return url.replace(/\/+$/, "");
}

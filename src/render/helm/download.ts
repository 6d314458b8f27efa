import { memoize } from "es-toolkit";
import PQueue from "p-queue";
import { Agent, interceptors, Pool, ProxyAgent, request, type Dispatcher } from "undici";
import { codeOf, messageOf, SyncError } from "../../model/errors.ts";
import { listAt, textAt, type Json } from "../../model/json.ts";
import { formatBytes, LIMITS } from "../../model/limits.ts";
import { trustingAlso } from "../../net/trust.ts";
import { proxyOf } from "../../plan/proxy.ts";
import type { Confinement } from "../confine/program.ts";
import { failure } from "../failures.ts";
import type { Remote } from "./access.ts";
import { chosenVersion, type Dependency } from "./metadata.ts";
import { entriesAlone, entriesOf } from "./repository-index.ts";

type Limits = Pick<Confinement, "signal" | "timeoutMs">;
type Search = typeof entriesAlone;
type Refuse = (problem: string, advice?: string) => SyncError;

/** From a registry, helm would pull the newest version of an address that has no tag or digest. */
const NAMES_ONE_VERSION = /^https?:|^oci:\/\/.+\/[^/]+:[^/]+$/;

/** A repository's charts tend to be pulled together, and each pull holds the whole index. */
const readersOf = memoize((_index: string) => new PQueue({ concurrency: 1 }));

/** On a redirect helm would send the login to other ports and subdomains, even over plain HTTP. */
export function download(chart: Dependency, remote: Remote, limits: Limits): Promise<Buffer> {
  return withRepository(chart, remote, limits, async ({ find, get, refuse }) => {
    const archive = await find(entriesOf);
    if (!archive?.protocol.startsWith("http")) throw refuse("the repository's index does not list it");
    return get(archive);
  });
}

/**
 * The arguments by which `helm pull` gets the chart without reading the index, for which it needs 15 times the index's
 * size in memory. Undefined leaves the search to helm, which trusts the system's authorities, reads a whole index many
 * times faster, and has the last word.
 */
export async function directSource(chart: Dependency, remote: Remote, limits: Limits): Promise<string[] | undefined> {
  const archive = await withRepository(chart, remote, limits, ({ find }) => find(entriesAlone)).catch(() => undefined);
  return archive && NAMES_ONE_VERSION.test(archive.href) ? ["--", archive.href] : undefined;
}

interface Repository {
  /** Where the index says that the chart is. */
  readonly find: (search: Search) => Promise<URL | null>;
  readonly get: (url: URL) => Promise<Buffer>;
  readonly refuse: Refuse;
}

async function withRepository<T>(
  chart: Dependency,
  { url: base, ca, login }: Remote,
  limits: Limits,
  work: (repository: Repository) => Promise<T>,
): Promise<T> {
  const refuse: Refuse = (problem, advice = "Check its repository, name and version") =>
    failure("ChartUnavailable", `chart ${chart.name} ${chart.version}`, `${problem}. ${advice}.`, true);
  const index = new URL(`${base}/index.yaml`);
  const agent = new Agent({ factory: (origin) => routeTo(new URL(origin), ca) });
  const dispatcher = agent.compose(interceptors.redirect({ maxRedirections: 10 }));
  const own = login
    ? { authorization: `Basic ${Buffer.from(`${login.username}:${login.password}`).toString("base64")}` }
    : {};
  const get = (url: URL): Promise<Buffer> => {
    const signal = AbortSignal.any([limits.signal, AbortSignal.timeout(limits.timeoutMs)]);
    return bytesAt(url, { headers: url.origin === index.origin ? own : {}, dispatcher, signal }, refuse);
  };
  const list = async (search: Search): ReturnType<Search> =>
    search((await get(index)).toString(), chart.name).catch((error: unknown) => {
      throw refuse(`the repository's index cannot be read (${messageOf(error).split(". ")[0]})`, "Check its URL");
    });
  const find = async (search: Search): Promise<URL | null> => {
    const entries = await readersOf(index.href).add(() => list(search), { signal: limits.signal });
    const listed = archiveUrl(entries ?? [], chart.version);
    return listed === undefined ? null : URL.parse(listed, index.href);
  };
  try {
    return await work({ find, get, refuse });
  } finally {
    await agent.destroy();
  }
}

function routeTo(origin: URL, ca: string | undefined): Dispatcher {
  const tls = { secureContext: trustingAlso(ca) };
  const uri = proxyOf(origin, process.env);
  const limit = { maxResponseSize: LIMITS.fileBytes };
  return uri
    ? new ProxyAgent({ ...limit, uri, requestTls: tls, proxyTls: tls })
    : new Pool(origin, { ...limit, connect: tls });
}

function archiveUrl(entries: readonly Json[], wanted: string): string | undefined {
  const versions = entries.map((entry) => textAt(entry, "version") ?? "");
  const version = chosenVersion(versions, wanted);
  if (version === undefined) return undefined;
  const [url] = listAt(
    entries.find((entry) => textAt(entry, "version") === version),
    "urls",
  );
  return typeof url === "string" ? url : undefined;
}

interface Options {
  readonly headers: Record<string, string>;
  readonly dispatcher: Dispatcher;
  readonly signal: AbortSignal;
}

async function bytesAt(url: URL, options: Options, refuse: Refuse): Promise<Buffer> {
  try {
    const { statusCode, body } = await request(url, options);
    if (statusCode === 200) return Buffer.from(await body.arrayBuffer());
    await body.dump();
    throw refuse(
      `${url.origin} answered HTTP ${statusCode}`,
      [401, 403].includes(statusCode) ? "Check `auth`" : undefined,
    );
  } catch (error) {
    if (error instanceof SyncError) throw error;
    const why = codeOf(error) ?? "no answer in time";
    if (why === "UND_ERR_RES_EXCEEDED_MAX_SIZE")
      throw refuse(`${url.origin} sent more than the limit of ${formatBytes(LIMITS.fileBytes)}`, "Use a smaller one");
    throw refuse(`${url.origin} cannot be reached (${why})`);
  }
}

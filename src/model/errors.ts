/** Every `reason` that a failure can carry. The status reference explains each. */
export type FailureReason =
  | "RepoUnreachable"
  | "RepoAuthFailed"
  | "RepoUnsupported"
  | "HostKeyRefused"
  | "SignatureRefused"
  | "DigestMismatch"
  | "RefNotFound"
  | "RefAmbiguous"
  | "CacheUnusable"
  | "PathNotFound"
  | "PathOutsideRepo"
  | "ContentNotFetched"
  | "InputUnavailable"
  | "RendererUnavailable"
  | "ChartUnavailable"
  | "RenderFailed"
  | "DecryptionFailed"
  | "SubstitutionFailed"
  | "InvalidManifest"
  | "DuplicateObject"
  | "EmptyRender"
  | "LimitExceeded"
  | "ClusterUnreachable"
  | "ClusterAuthFailed"
  | "ClusterNotFound"
  | "ClusterRefused"
  | "Forbidden"
  | "KindNotServed"
  | "DiscoveryFailed"
  | "ObjectRefused"
  | "ImmutableField"
  | "ObjectTerminating"
  | "InvalidOrder"
  | "HookFailed"
  | "RolloutStalled"
  | "RolledBack"
  | "PromotionRefused"
  | "InvalidDefinition"
  | "SettingsUnavailable"
  | "OwnedByOther"
  | "StatusNotSaved"
  | "ParentRefused"
  | "WriterBusy"
  | "InternalError";

/** A failure of one sync. Its message names the subject, says what to do, and quotes no secret. */
export class SyncError extends Error {
  override readonly name: string = "SyncError";
  readonly reason: FailureReason;
  /** Whether trying again can succeed with the same commit and settings. */
  readonly retry: boolean;

  constructor(reason: FailureReason, message: string, options: { retry?: boolean; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.reason = reason;
    this.retry = options.retry ?? false;
  }
}

/** A mistake in the flags, the settings or the kubeconfig. The command exits 2. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** The error itself, or else the nearest of its causes, that is of this class. */
export function causeOf<T extends Error>(error: unknown, type: new (...args: never[]) => T): T | undefined {
  if (error instanceof type) return error;
  return error instanceof Error ? causeOf(error.cause, type) : undefined;
}

export function hasReason(error: unknown, ...reasons: FailureReason[]): error is SyncError {
  return error instanceof SyncError && reasons.includes(error.reason);
}

export function asSyncError(error: unknown): SyncError {
  if (error instanceof SyncError) return error;
  return new SyncError("InternalError", `Unexpected failure: ${messageOf(error)}`, { retry: true, cause: error });
}

/** A declared object is a member of another sync. The status records which, so that nobody prunes what is waited for. */
export class OwnedBySync extends SyncError {
  readonly owner: string;

  constructor(owner: string, message: string) {
    super("OwnedByOther", message, { retry: true });
    this.owner = owner;
  }
}

/** Ends the message of a pre or post hook that has failed. */
export const HOOK_ADVICE = "Commit a fix, or resync to run it again.";

/** A hook was started, and has not succeeded. */
export class FailedHook extends SyncError {
  /** The key of its object, by which its log and Events are found. An older status has none. */
  readonly hook: string | undefined;

  constructor(hook: string | undefined, message: string, options: { retry?: boolean; cause?: unknown } = {}) {
    super("HookFailed", message, options);
    this.hook = hook;
  }
}

/** A hook is past the sync's timeout, and is still awaited. */
export class LateHook extends FailedHook {
  constructor(hook: string | undefined, message: string) {
    super(hook, message, { retry: true });
  }
}

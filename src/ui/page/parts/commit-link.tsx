import type { VNode } from "preact";
import { linkedParts, type Forges } from "../../../model/forge.ts";
import { shortId } from "../../../model/source.ts";

/** A commit id, in which each part links to its forge if that is known. */
export function CommitLink({ id, forges }: { readonly id: string; readonly forges: Forges | undefined }): VNode {
  return (
    <code class="muted commit" title={id}>
      {linkedParts(id, forges).map(({ name, id: part, url }) => (
        <>
          {name && `,${name}@`}
          {url ? <Outside url={url}>{shortId(part)}</Outside> : shortId(part)}
        </>
      ))}
    </code>
  );
}

/** A link to another site, which learns nothing of this page. */
export function Outside({ url, children }: { readonly url: string; readonly children: string }): VNode {
  return (
    <a
      class="outside"
      href={url}
      target="_blank"
      rel="noopener noreferrer"
      onClick={(event) => event.stopPropagation()}
    >
      {children}
    </a>
  );
}

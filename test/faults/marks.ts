// Finds the `// Guard: ….` comments in the source, and edits the code below one so that it guards no more.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { walk } from "estree-walker";
import { parseSync } from "rolldown/utils";

/** How to switch off the marked code. The text that is put in names nothing of the source. */
export type Off =
  /** Leaves out the statement, list entry, property or link of a chain of calls. */
  | "drop"
  /** Replaces the whole statement. */
  | { statement: string }
  /** Replaces the expression, or what the statement or property declares, assigns or returns. */
  | { value: string }
  /** Replaces the condition of the `if`, or of the `?:` that is that value. */
  | { condition: string }
  /** Replaces the function in the call that is that value. */
  | { callee: string };

export interface Mark {
  guard: string;
  /** From the project's root. */
  file: string;
  source: string;
  /** The largest node that starts below the comment. For a link of a chain, its call from the dot on. */
  node: any;
  parent: any;
}

const MARK = /^ Guard: (.+?)\.?$/;

export function parse(file: string, source: string) {
  const parsed = parseSync(file, source, { preserveParens: false });
  if (parsed.errors.length > 0) throw new Error(`${file} does not parse: ${parsed.errors[0]?.message}`);
  return parsed;
}

export function marksIn(file: string, source: string): Mark[] {
  if (!source.includes("// Guard: ")) return [];
  const { program, comments } = parse(file, source);
  const starting = new Map<number, Pick<Mark, "node" | "parent">>();
  walk(program as any, {
    enter(node: any, parent: any) {
      if (parent && !starting.has(node.start)) starting.set(node.start, { node, parent });
      if (node.type !== "CallExpression" || node.callee.type !== "MemberExpression" || node.callee.computed) return;
      const start = node.callee.property.start - ".".length;
      starting.set(start, { node: { type: "Link", start, end: node.end }, parent });
    },
  });
  return comments.flatMap(({ value, end }) => {
    const guard = MARK.exec(value)?.[1];
    if (guard === undefined) return [];
    const below = starting.get(end + source.slice(end).search(/\S/));
    if (!below) throw new Error(`In ${file}, no code starts right below "Guard: ${guard}".`);
    return { guard, file, source, ...below };
  });
}

export function marksUnder(root: string): Mark[] {
  return readdirSync(join(root, "src"), { recursive: true, encoding: "utf8" })
    .filter((name) => /\.tsx?$/.test(name))
    .flatMap((name) => marksIn(join("src", name), readFileSync(join(root, "src", name), "utf8")));
}

const VALUE_IN: Record<string, (node: any) => any> = {
  ExportNamedDeclaration: (node) => node.declaration,
  VariableDeclaration: (node) => node.declarations[0].init,
  ExpressionStatement: (node) => node.expression,
  AssignmentExpression: (node) => node.right,
  ReturnStatement: (node) => node.argument,
  Property: (node) => node.value,
  ArrowFunctionExpression: (node) => node.body,
};

function valueOf(node: any): any {
  const inner = VALUE_IN[node.type]?.(node);
  return inner ? valueOf(inner) : node;
}

/** The marked file's text, with that one guard off. */
export function switchedOff({ guard, source, node }: Mark, off: Off): string {
  const put = (text: string, part: { start: number; end: number } | false | undefined) => {
    if (!part) throw new Error(`${JSON.stringify(off)} does not fit the ${node.type} below "Guard: ${guard}".`);
    return source.slice(0, part.start) + text + source.slice(part.end);
  };
  const isStatement = node.type.endsWith("Statement");
  if (off === "drop") {
    // An entry's comma would leave a hole in its list.
    const hasComma = node.type !== "Link" && source[node.end] === ",";
    return put(isStatement ? ";" : "", { start: node.start, end: node.end + Number(hasComma) });
  }
  if ("statement" in off) return put(off.statement, isStatement && node);
  const value = valueOf(node);
  if ("condition" in off) return put(off.condition, value.test);
  if ("callee" in off) return put(off.callee, value.callee);
  return put(off.value, !value.type.endsWith("Statement") && value);
}

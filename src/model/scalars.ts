// The rules of go-yaml 2, which kubectl uses. No stock schema matches them: `0400` would be a valid, wrong file mode.

export type ScalarValue = null | boolean | number | bigint | string;

function spellings(value: ScalarValue, ...words: string[]): [string, ScalarValue][] {
  return words
    .flatMap((word) => [word, word.replace(/[a-z]/, (letter) => letter.toUpperCase()), word.toUpperCase()])
    .map((word) => [word, value]);
}

const WORDS = new Map<string, ScalarValue>([
  ...spellings(true, "y", "yes", "true", "on"),
  ...spellings(false, "n", "no", "false", "off"),
  ...spellings(null, "", "~", "null"),
  ...spellings(Infinity, ".inf", "+.inf"),
  ...spellings(-Infinity, "-.inf"),
  [".nan", NaN],
  [".NaN", NaN],
  [".NAN", NaN],
]);

const INTEGER = /^([-+]?)(0x[\da-f]+|0o?[0-7]+|0b[01]+|0|[1-9]\d{0,19})$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const FRACTION = /^\.\d+(_\d+)*(e[-+]?\d+(_\d+)*)?$/i;

function readInteger(text: string): number | bigint | undefined {
  const [, sign, digits] = INTEGER.exec(text.replace(/^0b([-+])(?=[01]+$)/, "$10b")) ?? [];
  if (digits === undefined) return undefined;
  const size = BigInt(digits.replace(/^0(?=\d)/, "0o"));
  const value = sign === "-" ? -size : size;
  if (BigInt.asIntN(64, value) === value) return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  return sign === "" && BigInt.asUintN(64, value) === value ? Number(value) : undefined;
}

function readFloat(text: string): number | undefined {
  const value = FLOAT.test(text) ? Number(text) : NaN;
  return Number.isFinite(value) ? value : undefined;
}

/** What an unquoted scalar means. */
export function readPlain(text: string): ScalarValue {
  const word = text.length <= 5 ? WORDS.get(text) : undefined;
  if (word !== undefined) return word;
  if (!/^[-+\d]/.test(text) && !FRACTION.test(text)) return text;
  const digits = text.replaceAll("_", "");
  return readInteger(digits) ?? readFloat(digits) ?? text;
}

const TYPES_BY_TAG = new Map([
  ["tag:yaml.org,2002:null", ["object"]],
  ["tag:yaml.org,2002:bool", ["boolean"]],
  ["tag:yaml.org,2002:int", ["number", "bigint"]],
  ["tag:yaml.org,2002:float", ["number", "bigint"]],
]);

/** Undefined if the text does not fit the tag. An unknown tag leaves a string. */
export function readTagged(text: string, tag: string): ScalarValue | undefined {
  if (tag === "tag:yaml.org,2002:binary") return isBase64(text) ? Buffer.from(text, "base64").toString() : undefined;
  const types = TYPES_BY_TAG.get(tag);
  if (types === undefined) return text;
  const value = readPlain(text);
  return types.includes(typeof value) ? value : undefined;
}

/** As Go decodes it: padded, with line breaks allowed anywhere. */
export function isBase64(text: string): boolean {
  const joined = text.replaceAll(/[\r\n]/g, "");
  return joined.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(joined);
}

/** A key that is a fraction becomes Go's shortest `%g` of a 32-bit float. */
function floatKey(value: number): string {
  const single = Math.fround(value);
  if (!Number.isFinite(single)) return Number.isNaN(single) ? ".nan" : single > 0 ? ".inf" : "-.inf";
  if (Object.is(single, -0)) return "-0";
  let precision = 1;
  while (Math.fround(Number(single.toPrecision(precision))) !== single) precision += 1;
  const short = Number(single.toPrecision(precision));
  const fixed = short === 0 || (Math.abs(short) >= 1e-4 && Math.abs(short) < 1e6);
  return fixed ? String(short) : short.toExponential().replace(/e([-+])(\d)$/, "e$10$2");
}

/** The JSON key for a scalar that was written as `source`. */
export function keyText(value: NonNullable<ScalarValue>, source: string): string {
  const isFloat = typeof value === "number" && readInteger(source.replaceAll("_", "")) === undefined;
  return isFloat ? floatKey(value) : String(value);
}

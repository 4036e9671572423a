// JSON.parse hides duplicate names, rounds 64-bit fill values and refuses NaN, so it only gets
// to read single strings here.
import { fail, isObject } from "./checks.mjs";

const MAX_NESTING = 64;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/;
const WORD = /true|false|null|NaN|-?Infinity/;
const TOKEN = `[ \\t\\r\\n]*(${STRING.source}|${NUMBER.source}|${WORD.source}|[^]|$)`;

/** A document that holds manifests has `uniqueNames`; one that holds metadata has `bareWords`. */
export function parseDocument(bytes, where, { uniqueNames = false, bareWords = false }) {
  const invalid = () => fail("invalid-json", `${where} is not a JSON object`);
  const orInvalid = (parse) => {
    try {
      return parse();
    } catch {
      return invalid();
    }
  };
  // TextDecoder drops a byte order mark (MAN-002).
  const text = orInvalid(() => new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  const tokens = new RegExp(TOKEN, "y");
  const next = () => tokens.exec(text)[1];

  function readItems(closer, depth, readItem) {
    if (depth > MAX_NESTING) fail("limit-exceeded", `${where} nests too deeply`); // MAN-034
    let token = next();
    if (token === closer) return;
    for (readItem(token); (token = next()) === ","; ) readItem(next());
    if (token !== closer) invalid();
  }

  function readValue(token, depth) {
    if (token === "[") {
      const array = [];
      readItems("]", depth, (first) => array.push(readValue(first, depth + 1)));
      return array;
    }
    if (token === "{") {
      const object = Object.create(null);
      readItems("}", depth, (first) => {
        if (first[0] !== '"' || next() !== ":") invalid();
        const name = readValue(first, depth);
        if (uniqueNames && name in object) fail("duplicate-key", `${where} repeats ${name}`);
        object[name] = readValue(next(), depth + 1);
      });
      return object;
    }
    if (bareWords && /^(NaN|-?Infinity)$/.test(token)) return Number(token);
    const value = orInvalid(() => JSON.parse(token));
    return /^-?\d+$/.test(token) && !Number.isSafeInteger(value) ? BigInt(token) : value;
  }

  const document = readValue(next(), 1);
  return isObject(document) && next() === "" ? document : invalid(); // MAN-001
}

/** Like JSON.stringify, but keeps large integers, and spells NaN as Zarr does. */
export function stringify(value) {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
  if (Object.is(value, -0)) return "-0.0";
  if (Array.isArray(value)) return `[${value.map(stringify)}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([name, member]) => `${JSON.stringify(name)}:${stringify(member)}`)}}`;
}

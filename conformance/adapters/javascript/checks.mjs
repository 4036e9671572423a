// Errors with the standard's codes, and checks of an object's members.

export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** The request needs something that the standard leaves optional and this reader lacks. */
export class Unsupported extends Error {}

export function fail(code, message) {
  throw new Refusal(code, message);
}

export const isInteger = (value) => Number.isSafeInteger(value) && value >= 0; // MAN-004
export const isString = (value) => typeof value === "string";
export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** MAN-005 to MAN-007. `required` and `optional` map a member's name to a test of its value. */
export function checkMembers(object, where, required, optional = {}, code = "invalid-manifest") {
  if (!isObject(object)) fail(code, `${where} is not an object`);
  const tests = new Map(Object.entries({ ...required, ...optional }));
  for (const [name, value] of Object.entries(object)) {
    if (name.startsWith("x-")) continue;
    if (!tests.has(name)) fail("unsupported-feature", `${where} has the member ${name}`);
    if (!tests.get(name)(value)) fail(code, `${where} has an invalid ${name}`);
  }
  for (const name of Object.keys(required)) {
    if (!(name in object)) fail(code, `${where} has no ${name}`);
  }
}

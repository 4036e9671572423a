// Files by URL, on the file system or over HTTP.
import fs from "node:fs/promises";
import { unescape } from "node:querystring";
import { fail } from "./checks.mjs";

const TIMEOUT_MS = 20_000;
const NO_SUCH_FILE = ["ENOENT", "ENOTDIR", "EISDIR", "ENAMETOOLONG"];

export const isLocal = (url) => url.protocol === "file:";
export const pathOf = (url) => unescape(url.pathname); // MAN-021: decoded once
export const joinPath = (...paths) => paths.filter((path) => path !== "").join("/");

export function below(folder, path) {
  const url = new URL(folder);
  const encoded = path.split("/").map(encodeURIComponent).join("/");
  url.pathname = `${url.pathname.replace(/\/$/, "")}/${encoded}`;
  return url;
}

/** MAN-021. A remote manifest stays on its own origin (INT-020, INT-021). */
export function resolveUri(uri, manifestUrl) {
  // These stand for themselves, but URL would drop them or give them a meaning.
  const encoded = uri.replace(/^(https?:[^#]*)#.*/is, "$1")
    .replace(/[\0- #\\]|%(?![0-9a-f]{2})/gi, encodeURIComponent);
  if (!URL.canParse(encoded, manifestUrl)) fail("invalid-manifest", `${manifestUrl}: invalid uri`);
  const url = new URL(encoded, manifestUrl);
  if (!isLocal(manifestUrl) && url.origin !== manifestUrl.origin) {
    fail("source-not-allowed", `${manifestUrl} points outside its origin`);
  }
  return url;
}

async function readLocal(url, span) {
  if (!span) return fs.readFile(pathOf(url));
  const file = await fs.open(pathOf(url));
  try {
    const available = Math.max((await file.stat()).size - span.offset, 0);
    const buffer = Buffer.alloc(Math.min(span.size, available));
    const { bytesRead } = await file.read(buffer, 0, buffer.length, span.offset);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

async function readRemote(url, span) {
  const headers = { "Accept-Encoding": "identity" };
  if (span) headers.Range = `bytes=${span.offset}-${span.offset + span.size - 1}`;
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const body = Buffer.from(await response.arrayBuffer());
  if (response.status === 404 || response.status === 410) return null;
  if (response.status === 416) return Buffer.alloc(0);
  if (!span && response.status === 200) return body;
  if (span && response.headers.get("Content-Range")?.startsWith(`bytes ${span.offset}-`)) {
    return body;
  }
  throw new Error(`unexpected answer with status ${response.status}`);
}

/** The file's bytes, or those of it that lie in `span`. Null if there is no such file. */
export async function readFile(url, span) {
  try {
    return await (isLocal(url) ? readLocal : readRemote)(url, span);
  } catch (error) {
    if (NO_SUCH_FILE.includes(error.code)) return null;
    return fail("source-unavailable", `${pathOf(url)}: ${error.message}`);
  }
}

/** Exactly these bytes of a source (MAN-023). */
export async function readSpan(url, offset, size) {
  const bytes = await readFile(url, { offset, size });
  if (!bytes) fail("source-missing", `${pathOf(url)} does not exist`);
  if (bytes.length !== size) fail("source-changed", `${pathOf(url)} ends too soon`);
  return bytes;
}

/** The names in a folder, or null if the storage cannot list. */
export async function listFolder(url, { recursive = false } = {}) {
  if (!isLocal(url)) return null;
  try {
    return await fs.readdir(pathOf(url), { recursive });
  } catch (error) {
    if (NO_SUCH_FILE.includes(error.code)) return [];
    return fail("source-unavailable", `${pathOf(url)}: ${error.message}`);
  }
}

export async function isLocalFile(url) {
  return (await fs.stat(pathOf(url)).catch(() => null))?.isFile() ?? false;
}

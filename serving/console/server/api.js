// Calls to the public API. The session is a cookie that this code never sees.

export const MAX_BODY_BYTES = 32 << 20;
const READ_WAIT_S = 40;
const CHANGE_WAIT_S = 90; // a home's first job waits for the worker to start

export class ApiError extends Error {
  /** The status is 0 if no answer came. */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** `body` is a value to send as JSON, or a file. A connection that hangs is given up, unless a file is on its way. */
export async function call(method, path, body, signal) {
  const isFile = body instanceof Blob;
  const patience = new AbortController();
  const timer = isFile ? undefined : setTimeout(() => patience.abort(), 1000 * (method === "GET" ? READ_WAIT_S : CHANGE_WAIT_S));
  let reply, text;
  try {
    reply = await fetch(`/v1/${path}`, {
      method,
      headers: { "x-radiofix-console": "1" },
      body: isFile ? body : JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, patience.signal]) : patience.signal,
    });
    text = await reply.text();
  } catch {
    signal?.throwIfAborted();
    const doubt = method === "GET" ? "" : " It may or may not have made this change.";
    throw new ApiError(0, `The server does not answer.${doubt} Check the network, and that the server is running.`);
  } finally {
    clearTimeout(timer);
  }
  signal?.throwIfAborted();
  if (reply.ok) return JSON.parse(text);
  if (reply.status === 401) dispatchEvent(new Event("signedout"));
  const isProblem = reply.headers.get("content-type")?.includes("problem+json"); // a proxy's refusal is not
  throw new ApiError(reply.status, isProblem ? JSON.parse(text).detail : `The server answered ${reply.status}. Try again.`);
}

/** A path with its query, from which what is unset is left out. */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** One site's routes. Reads end when `signal` does, as the page is left; changes go through. */
export function siteApi(site, signal) {
  const path = (rest) => [`sites/${encodeURIComponent(site)}`, rest].filter(Boolean).join("/");
  const get = (rest, query) => call("GET", withQuery(path(rest), query), undefined, signal);
  return {
    get,
    /** The list called `key`, from every page of a reply that is cut. */
    async getAll(rest, key, query) {
      const pages = [await get(rest, query)];
      while (pages.at(-1).next) pages.push(await get(rest, { ...query, cursor: pages.at(-1).next }));
      return pages.flatMap((page) => page[key]);
    },
    url: (rest, query) => `/v1/${withQuery(path(rest), query)}`,
    post: (rest, body) => call("POST", path(rest), body),
    put: (rest, body) => call("PUT", path(rest), body),
    patch: (rest, body) => call("PATCH", path(rest), body),
    delete: (rest, query) => call("DELETE", withQuery(path(rest), query)),
  };
}

export const onLoopback = ({ hostname } = location) => /^(localhost$|127\.|\[::1\])/.test(hostname);

export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);

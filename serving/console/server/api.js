// Calls to the public API. The session is a cookie that this code never sees.

export const MAX_BODY_BYTES = 32 << 20;

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export async function call(method, path, body, signal) {
  const raw = body === undefined || body instanceof Blob;
  let reply;
  try {
    const headers = { "x-radiofix-console": "1" };
    reply = await fetch(`/v1/${path}`, { method, headers, signal, body: raw ? body : JSON.stringify(body) });
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new ApiError(0, "The server does not answer. Check the network, and that the server is running.");
  }
  if (reply.ok) return reply.json();
  const problem = await reply.json().catch(() => ({}));
  if (reply.status === 401 && path !== "session") dispatchEvent(new Event("signedout"));
  throw new ApiError(reply.status, problem.detail ?? `The server answered ${reply.status}. Try again.`);
}

/** One site's routes. Reads end when the page is left; changes go through. */
export function siteApi(site, signal) {
  const path = (rest) => [`sites/${encodeURIComponent(site)}`, rest].filter(Boolean).join("/");
  return {
    url: (rest) => `/v1/${path(rest)}`,
    get: (rest) => call("GET", path(rest), undefined, signal),
    post: (rest, body) => call("POST", path(rest), body),
    put: (rest, body) => call("PUT", path(rest), body),
    delete: (rest) => call("DELETE", path(rest)),
  };
}

export const onLoopback = ({ hostname } = location) => /^(localhost$|127\.|\[::1\])/.test(hostname);

export const sleep = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));

/** Runs `work` now and then again after each pause, until the page is left. A failed turn is only skipped. */
export async function every(signal, seconds, work) {
  while (!signal.aborted) {
    try {
      if (!document.hidden) await work();
    } catch (error) {
      if (!(error instanceof ApiError || signal.aborted)) throw error;
    }
    await sleep(seconds);
  }
}

export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);

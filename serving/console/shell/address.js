// A page's address is #/SITE/PAGE, perhaps with a last part: a device, a version or a step.

export const addressOf = (...parts) => `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}`;

/** A sign-in link has `?code=` after it. */
export function readAddress() {
  const [path, code] = location.hash.slice(1).split("?code=");
  const [, site = "", page, part] = path.split("/").map(decoded);
  return { site, page, part, code };
}

/** Changes the address without showing the page anew. */
export const rewriteAddress = (address) => history.replaceState(null, "", address);

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // typed by hand, with a bare %
  }
}

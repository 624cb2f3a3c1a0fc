// Outlines, as lists of [x, y] corners in metres.

const edges = (outline) => outline.map((corner, at) => [corner, outline[(at + 1) % outline.length]]);

/** Positive if c lies to the left of the line from a to b, and zero if on it. */
const side = ([ax, ay], [bx, by], [cx, cy]) => (bx - ax) * (cy - ay) - (by - ay) * (cx - ax);

export const toPoint = ([x, y]) => ({ x, y });
export const toCorner = ({ x, y }) => [x, y];
export const between = (a, b, share) => ({ x: a.x + share * (b.x - a.x), y: a.y + share * (b.y - a.y) });

/** Why these corners make no zone, or nothing if they do. */
export function outlineProblem(outline) {
  const all = edges(outline);
  const cross = ([a, b], [c, d]) => side(a, b, c) * side(a, b, d) < 0 && side(c, d, a) * side(c, d, b) < 0;
  if (all.some((edge, at) => all.slice(at + 1).some((other) => cross(edge, other)))) return "The outline crosses itself.";
  const area = Math.abs(all.reduce((sum, [a, b]) => sum + side(outline[0], a, b), 0)) / 2;
  return area < 1e-4 ? "The corners enclose no area." : undefined;
}

/** Where the zone's name goes: the middle of its widest stretch at half its height, which is inside even an L or a ring. */
export function labelSpot({ outline, holes = [] }) {
  const ys = outline.map(([, y]) => y);
  const y = (Math.min(...ys) + Math.max(...ys)) / 2;
  const xs = [outline, ...holes].flatMap(edges)
    .filter(([[, ay], [, by]]) => ay > y !== by > y)
    .map(([[ax, ay], [bx, by]]) => ax + ((y - ay) * (bx - ax)) / (by - ay))
    .sort((a, b) => a - b);
  let widest = { x: outline[0][0], y, widthM: 0 };
  for (let at = 0; at < xs.length; at += 2) {
    if (xs[at + 1] - xs[at] > widest.widthM) widest = { x: (xs[at] + xs[at + 1]) / 2, y, widthM: xs[at + 1] - xs[at] };
  }
  return widest;
}

/** Where a new corner goes in the list: on the edge that it lengthens least. */
export function cornerIndex(outline, corner) {
  const distance = ([ax, ay], [bx, by]) => Math.hypot(ax - bx, ay - by);
  const detours = edges(outline).map(([a, b]) => distance(a, corner) + distance(corner, b) - distance(a, b));
  return detours.indexOf(Math.min(...detours)) + 1;
}

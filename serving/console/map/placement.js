// Where a plan's pixels lie in the site's metres.

const UNSCALED_WIDTH_M = 40; // only for showing a plan while its scale is being set; it is never stored

export const placementOf = (plan) =>
  plan.placement ?? { metres_per_px: UNSCALED_WIDTH_M / plan.width_px, x: 0, y: 0, rotation_deg: 0, mirrored: false };

/** From the picture's pixels, counted from its top left, to metres. */
export function planMatrix(plan) {
  const { metres_per_px: size, x, y, rotation_deg: turn, mirrored } = placementOf(plan);
  const upright = new DOMMatrix().translate(x, y).rotate(turn).scale(size, -size).translate(0, -plan.height_px);
  return mirrored ? upright.translate(plan.width_px, 0).scale(-1, 1) : upright;
}

export function planCorners(plan) {
  const matrix = planMatrix(plan);
  return [0, plan.width_px].flatMap((x) => [0, plan.height_px].map((y) => matrix.transformPoint({ x, y })));
}

/** The placement that puts the spot which now lies at `from` at `to`. That spot then stays put when the plan is scaled or turned. */
export function pinned(plan, from, to) {
  const pixel = planMatrix(plan).inverse().transformPoint(from);
  return shifted(plan, { ...placementOf(plan), origin_px: [pixel.x, pixel.y] }, pixel, to);
}

export function rescaled(plan, factor) {
  const now = placementOf(plan);
  return changedAboutPin(plan, { metres_per_px: now.metres_per_px * factor }, { x: 0, y: 0 });
}

export function turned(plan, degrees) {
  const middle = planMatrix(plan).transformPoint({ x: plan.width_px / 2, y: plan.height_px / 2 });
  return changedAboutPin(plan, { rotation_deg: (placementOf(plan).rotation_deg + degrees) % 360 }, middle);
}

/** A plan with no pinned spot changes about `otherwise`, a point in metres. */
function changedAboutPin(plan, changes, otherwise) {
  const [now, matrix] = [placementOf(plan), planMatrix(plan)];
  const pixel = now.origin_px ? { x: now.origin_px[0], y: now.origin_px[1] } : matrix.inverse().transformPoint(otherwise);
  return shifted(plan, { ...now, ...changes }, pixel, matrix.transformPoint(pixel));
}

function shifted(plan, placement, pixel, to) {
  const at = planMatrix({ ...plan, placement }).transformPoint(pixel);
  const moved = (axis) => Number((placement[axis] + to[axis] - at[axis]).toFixed(3));
  return { ...placement, x: moved("x"), y: moved("y") };
}

// Where a plan's pixels lie in the site's metres.

const UNSCALED_WIDTH_M = 40;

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

/** The plan's placement with `changes`, moved so that the spot which lay at `from` now lies at `to`. */
export function changed(plan, changes, from, to = from) {
  const pixel = planMatrix(plan).inverse().transformPoint(from);
  const placement = { ...placementOf(plan), ...changes };
  const now = planMatrix({ ...plan, placement }).transformPoint(pixel);
  const moved = (axis) => Number((placement[axis] + to[axis] - now[axis]).toFixed(3));
  return { ...placement, x: moved("x"), y: moved("y") };
}

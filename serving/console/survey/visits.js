// Survey: every visit, what became of it, and undoing it.

import { floorOf, line, paintPicked, shape } from "../map/paint.js";
import { newId } from "../server/api.js";
import { watch } from "../server/feed.js";
import { canRunJobs } from "../server/jobs.js";
import { badge, message, named, note, row, warning } from "../ui/blocks.js";
import { action, ask, button, longList } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { clock, date, dotted, duration, place, plural } from "../ui/format.js";
import { askForJob } from "../ui/jobs.js";

const LISTED = 10;
const STATES = { waiting: ["new", "info"], taking: ["being added", "info"], taken: ["in the survey"], refused: ["refused", "bad"], excluded: ["left out", "warn"] };

const isStay = ({ waypoints }) => waypoints.length === 2 && JSON.stringify(waypoints[0].truth) === JSON.stringify(waypoints[1].truth);
const pointsOn = ({ waypoints }, floor) => waypoints.map(({ truth }) => truth).filter((at) => at.x != null && floorOf(at) === floor);

function titleOf(visit) {
  const start = place(visit.waypoints[0].truth);
  return isStay(visit) ? `Stay at ${start}` : `Walk from ${start}`;
}

function aboutOf({ device, waypoints }) {
  return dotted(device, date(waypoints[0].time), duration(Math.round(waypoints.at(-1).time - waypoints[0].time)));
}

/** Gives the list, and what it draws on the map. `changed` runs after a visit is undone. */
export function visitList(context, map, visits, changed) {
  const { api, admin } = context;
  let chosenId;

  const withdraw = async (id) => (await api.delete(`visits/${encodeURIComponent(id)}`)).state === "withdrawn";
  const undo = (visit) => ask("Undo this visit?", "Undo visit", async () => {
    const undone = await withdraw(visit.id);
    await changed();
    if (!undone) throw new Error("A training has taken it in meanwhile. Close this, and press Undo again to leave it out of the survey.");
  }, named(titleOf(visit), aboutOf(visit)));
  const exclude = (visit, putBack) => askForJob(context, {
    title: putBack ? "Put this visit back?" : "Undo this visit?",
    verb: putBack ? "Put back" : "Undo visit",
    orderOf: () => ({ kind: "exclude", names: [visit.id], undo: putBack }),
    done: changed,
  }, named(titleOf(visit), aboutOf(visit)), note("This changes the survey. The served model follows at its next training."));

  /** The shorter visit is saved before the old one goes, so a failure loses nothing. */
  const removeWaypoint = (visit, waypoint) => ask("Remove this waypoint?", "Remove", async () => {
    const id = `tap-${newId()}`;
    await api.post("taps", { id, device: visit.device, waypoints: visit.waypoints.filter((one) => one !== waypoint) });
    const replaced = await withdraw(visit.id);
    if (replaced) chosenId = id;
    else await withdraw(id);
    await changed();
    if (!replaced) throw new Error("A training has taken the visit in meanwhile, so it can only be undone whole.");
  }, named(place(waypoint.truth), clock(waypoint.time)));

  const undoButton = (visit) => {
    const subject = `the visit of ${clock(visit.waypoints[0].time)}`;
    if (visit.state === "waiting" || visit.state === "refused") return admin && action("Undo", subject, () => undo(visit));
    if (!canRunJobs(context) || visit.state === "taking") return undefined;
    return visit.state === "excluded" ? action("Put back", subject, () => exclude(visit, true)) : action("Undo", subject, () => exclude(visit, false));
  };
  const waypointRows = (visit) => {
    const editable = admin && visit.id.startsWith("tap-") && visit.waypoints.length > 2 && ["waiting", "refused"].includes(visit.state);
    return visit.waypoints.map((waypoint, at) => el("div.item.inner", {}, named(place(waypoint.truth), clock(waypoint.time)),
      editable && action("Remove", `waypoint ${at + 1}`, () => removeWaypoint(visit, waypoint))));
  };
  const choose = (visit) => {
    const { truth } = visit.waypoints[0];
    chosenId = visit.id === chosenId ? undefined : visit.id;
    if (chosenId && truth.x != null) {
      map.setFloor(floorOf(truth));
      if (!map.isInView(truth)) map.centreOn(truth);
    }
    draw();
  };
  const item = (visit) => [
    el("div.item", {},
      button(named(titleOf(visit), badge(...(STATES[visit.state] ?? [visit.state, "warn"])), " ", aboutOf(visit)), () => choose(visit), "item",
        { "data-key": visit.id, "aria-pressed": String(visit.id === chosenId) }),
      undoButton(visit)),
    visit.reason && warning(message(visit.reason)),
    visit.id === chosenId && !isStay(visit) && waypointRows(visit),
  ];

  const [title, list] = [el("div.heading"), longList(LISTED, item)];
  const draw = () => {
    const waiting = visits.value.filter((visit) => visit.state === "waiting").length;
    for (const { waypoints } of visits.value) if (waypoints[0].truth.x != null) map.addFloor(floorOf(waypoints[0].truth));
    fill(title, visits.value.length > 0 && [
      el("h2", {}, plural(visits.value.length, "visit"), waiting > 0 && `, ${waiting} new`),
      waiting > 0 && row(context.adminLink("Train with them", "models")),
    ]);
    list.show(visits.value);
    map.redraw();
  };
  watch([visits, context.session], draw);

  const paint = (view) => {
    const trace = () => {
      for (const visit of visits.value.filter(({ state }) => state === "waiting")) {
        const points = pointsOn(visit, view.floor);
        if (points.length) line(view, [{ x: points[0].x + 0.01, y: points[0].y }, ...points]); // a stay is then a dot
      }
    };
    shape(view, trace, { stroke: "#2458d3", alpha: 0.45, width: Math.max(10, 1.5 * view.scale) });
    const chosen = visits.value.find(({ id }) => id === chosenId);
    if (chosen) paintPicked(view, pointsOn(chosen, view.floor), view.colours.ink);
  };
  return { nodes: [title, list.node], paint };
}

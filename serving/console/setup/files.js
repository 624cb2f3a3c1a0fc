// Set-up: survey files, and what the checks said of them.

import { watch } from "../server/feed.js";
import { canRunJobs, jobsFeed } from "../server/jobs.js";
import { badge, named, note, outLink, row } from "../ui/blocks.js";
import { action, longList } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { count, date, dotted, plural } from "../ui/format.js";
import { askForJob, jobPanel, noJobsNote } from "../ui/jobs.js";
import { heldTracks } from "./held.js";
import { Upload } from "./upload.js";

const LISTED = 10;
const WITH_DATA_DOCS = 20; // the server keeps them for this many of the latest surveys

const titleOf = ({ tracks, such_as: name }) => (tracks > 1 ? `${name} and ${count(tracks - 1)} more` : name);
const aboutOf = ({ time, readings }) => dotted(date(time), plural(readings, "reading"));

export function filesStep(context, { map, details }) {
  const { api, site, session, adminLink } = context;
  const reload = async () => {
    await details.refresh();
    if (!map.held) map.fit();
  };
  const jobs = jobPanel(context, jobsFeed(context), [["ingest"]], reload);
  const upload = new Upload(context, map, jobs.start);

  const exclude = (survey) => askForJob(context, {
    title: survey.excluded ? "Put this survey back?" : "Leave this survey out?",
    verb: survey.excluded ? "Put back" : "Leave out",
    orderOf: () => ({ kind: "exclude", names: [survey.id], undo: Boolean(survey.excluded) }),
    done: reload,
  }, named(titleOf(survey), aboutOf(survey)), note("Its files are kept either way. The served model follows at its next training."));
  const item = (survey, at) => el("div.entry", {},
    named(titleOf(survey), survey.excluded && [badge("left out", "warn"), " "], aboutOf(survey)),
    row(at < WITH_DATA_DOCS && outLink("Data Docs", api.url(`checks/${survey.id}/data-docs/index.html`)),
      el("a", { href: api.url(`checks/${survey.id}/set-aside.csv`), download: true }, "Readings set aside"),
      canRunJobs(context) && action(survey.excluded ? "Put back" : "Leave out", titleOf(survey), () => exclude(survey))));

  const [list, blocked, next] = [longList(LISTED, item), el("div"), el("div.stack")];
  watch([details, session], () => {
    const { surveys } = details.value.survey;
    upload.node.hidden = !canRunJobs(context);
    fill(blocked, noJobsNote(context, `radiofix ingest ${site} PATH`), !details.value.survey_current && note("The survey has changed since this list and the map were made."));
    list.show(surveys);
    fill(next, surveys.length
      ? adminLink("Next: train a model", "models", "primary")
      : [note("No survey is stored yet."), adminLink("No files? Survey by tapping", "survey")]);
  });
  return { nodes: [blocked, context.admin && upload.node, jobs.node, heldTracks(context, details), list.node, next], paint: (view) => upload.paint(view) };
}

// Set-up: survey files, and what the checks said of them.

import { MAX_BODY_BYTES, newId } from "../server/api.js";
import { el, field, fill, more, note, outLink, row } from "../ui/dom.js";
import { dropzone } from "../ui/dropzone.js";
import { count, date, plural } from "../ui/format.js";
import { jobPanel, noJobs } from "../server/jobs.js";

const LISTED = 20;

export function filesPart(context, { map, reload }) {
  const { api, site, link } = context;
  const job = jobPanel(context, ["ingest"], async () => (await reload(), map.fit()));
  const hints = {
    columns: field("Columns, as ROLE=COLUMN", el("input", { placeholder: "x=Easting, y=Northing" })),
    units: field("Units", el("input", { placeholder: "cm, ms" })),
    missing: field("Values that mean “not heard”", el("input", { placeholder: "100" })),
  };
  const sending = el("div", { role: "status" });
  const send = async (files) => {
    const large = files.find((file) => file.size > MAX_BODY_BYTES);
    if (large) throw new Error(`${large.name} is over 32 MiB. Zip it, or run \`radiofix ingest ${site} PATH\` on the server.`);
    const upload = newId();
    try {
      for (const [at, file] of files.entries()) {
        fill(sending, note(`Sending ${at + 1} of ${files.length}`), el("progress", { value: at / files.length }));
        // A dropped folder looks like a file until it is read.
        await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(new Error(`${file.name} is a folder. Drop its files, or a zip of it.`)));
        await api.put(`uploads/${upload}/${encodeURIComponent(file.name)}`, file);
      }
    } finally {
      fill(sending);
    }
    const listed = ([name, label]) => [name, label.control.value.split(",").map((one) => one.trim()).filter(Boolean)];
    await job.start({ kind: "ingest", upload, ...Object.fromEntries(Object.entries(hints).map(listed)) });
  };
  const item = ({ id, time, tracks, readings, such_as: name }) =>
    el("div.entry", {}, el("b", {}, tracks > 1 ? `${name} and ${count(tracks - 1)} more` : name),
      el("span.note", {}, `${date(time)} · ${plural(readings, "reading")}`),
      row(outLink("Data Docs", api.url(`checks/${id}/data-docs/index.html`)),
        el("a", { href: api.url(`checks/${id}/set-aside.csv`), download: true }, "Readings set aside")));
  const list = el("div.stack");
  const refresh = () => {
    const { surveys } = map.details.survey;
    fill(list, surveys.slice(0, LISTED).map(item),
      surveys.length ? link("Next: train a model", "models", "primary") : [note("No files? Walk the site with a collector instead."), link("Survey by tapping", "survey")]);
  };
  const upload = [
    dropzone("Choose or drop survey files", "CSV, Excel, Parquet, JSON lines or a zip", { multiple: true }, send),
    more("If the files need explaining", Object.values(hints)),
  ];
  return { node: [noJobs(context, `radiofix ingest ${site} PATH`) ?? upload, sending, job.node, list], refresh };
}

// Set-up: one upload of survey files, from sending them through a preview on the map to storing them.

import { toPoint } from "../map/geometry.js";
import { cellsOn, paintCells } from "../map/paint.js";
import { MAX_BODY_BYTES, newId } from "../server/api.js";
import { runJob } from "../server/jobs.js";
import { message, note, problem, row } from "../ui/blocks.js";
import { button, field, textInput } from "../ui/controls.js";
import { el, fill } from "../ui/dom.js";
import { dropzone } from "../ui/dropzone.js";
import { plural } from "../ui/format.js";
import { holdWork } from "../ui/unsaved.js";

const HINTS = [
  { name: "columns", label: "Columns", placeholder: "x=Easting, y=Northing" },
  { name: "units", label: "Units", placeholder: "cm, ms" },
  { name: "missing", label: "Not heard (values that mean it)", placeholder: "100" },
  { name: "sheets", label: "Sheets of a workbook", placeholder: "all" },
];
const PREVIEW_COLOUR = "rgb(224 40 79 / 0.6)";

/** The hints belong to one upload and go with it, and what is stored is what the preview showed. */
export class Upload {
  node = el("div.stack");
  #context;
  #map;
  #startJob;
  #current; // its `id`, `title`, hint `fields` and, while that still holds, its `preview`

  constructor(context, map, startJob) {
    this.#context = context;
    this.#map = map;
    this.#startJob = startJob;
    holdWork(context.signal, () => this.#current && `The upload of ${this.#current.title} is not stored yet.`);
    this.#reset();
  }

  paint(view) {
    const preview = this.#current?.preview;
    if (preview) paintCells(view, preview.cells, preview.cell_m, () => PREVIEW_COLOUR);
  }

  #reset() {
    this.#current = undefined;
    this.#map.redraw();
    fill(this.node, dropzone("Choose or drop survey files", "CSV, Excel, Parquet, JSON lines or a zip", { multiple: true }, (files) => this.#send(files)));
  }

  async #send(files) {
    const { api } = this.#context;
    const large = files.find((file) => file.size > MAX_BODY_BYTES);
    if (large) throw new Error(`${large.name} is over 32 MiB. Zip it, or split it into several files.`);
    const fields = HINTS.map(({ name, label, placeholder }) => field(label, textInput(name, "", { placeholder, oninput: () => this.#hintsChanged() })));
    this.#current = { id: newId(), title: files.length > 1 ? plural(files.length, "file") : files[0].name, fields };
    try {
      for (const [at, file] of files.entries()) {
        this.#showProgress(`Sending ${at + 1} of ${files.length}`, at / files.length);
        // A dropped folder looks like a file until it is read.
        await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(new Error(`${file.name} is a folder. Drop its files, or a zip of it.`)));
        await api.put(`uploads/${this.#current.id}/${encodeURIComponent(file.name)}`, file);
      }
    } catch (error) {
      this.#reset();
      throw error;
    }
    await this.#preview();
  }

  #order(kind) {
    const listed = ({ control }) => [control.name, control.value.split(",").map((one) => one.trim()).filter(Boolean)];
    return { kind, upload: this.#current.id, ...Object.fromEntries(this.#current.fields.map(listed).filter(([, values]) => values.length)) };
  }

  async #preview() {
    const upload = this.#current;
    upload.preview = undefined;
    this.#showProgress("Reading the files…");
    try {
      const { text, result } = await runJob(this.#context, this.#order("preview"), (job) => this.#showProgress(job.text, job.share));
      upload.preview = result;
      this.#showOnMap(result.cells);
      const placed = result.cells.length > 0 && note("The map shows them in red. Check that they lie where they were surveyed.");
      this.#showChoices(el("pre.report", {}, message(text)), placed, !result.refusals.length);
    } catch (error) {
      this.#showChoices(problem(error.message), undefined, false);
    }
  }

  #showOnMap(cells) {
    const map = this.#map;
    for (const [, , floor] of cells) map.addFloor(floor ?? 0);
    if (cells.length && !map.held) {
      if (!cellsOn(cells, map.floor).length) map.setFloor(cells[0][2] ?? 0);
      map.fit(cellsOn(cells, map.floor).map(toPoint));
    }
    map.redraw();
  }

  #showProgress(text, share) {
    fill(this.node, el("p.note", { role: "status" }, message(text)), el("progress", { value: share }));
  }

  #showChoices(outcome, advice, storable) {
    const store = async () => {
      await this.#startJob(this.#order("ingest"));
      this.#reset();
    };
    this.#current.storeButton = button("Store the survey", store, "primary", { disabled: !storable });
    fill(this.node, el("h3", {}, `Preview of ${this.#current.title}`), outcome, advice,
      row(this.#current.storeButton, button("Discard", () => this.#reset(), "quiet")),
      note("If the files are misread, explain them here and read them again."), this.#current.fields, row(button("Read again", () => this.#preview())));
    this.node.scrollIntoView({ block: "start" });
  }

  #hintsChanged() {
    this.#current.storeButton.disabled = true;
  }
}

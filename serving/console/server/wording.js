// The server words its messages for the command line. Here they name the console's controls instead.

const VALUE = String.raw`([^\s,;]*[^\s,;.:])`;
const flag = (name) => new RegExp(`--${name} (?!with )${VALUE}`, "g");
const command = (words) => new RegExp(`\`radiofix ${words}[^\`]*\``, "g");

const REWORDINGS = [
  [flag("column"), "`$1` under Columns"],
  [flag("unit"), "`$1` under Units"],
  [flag("missing"), "`$1` under “Not heard”"],
  [/--unit\b/g, "Units"],
  [/--sheet\b/g, "Sheets"],
  [/--force\b/g, "“Skip the gate”"],
  [/with --no-promote\b/g, "without “Promote it if it passes the gate”"],
  [/--model\b/g, "Method"],
  [/ \(or `site create --set`\)/g, ""],
  [/\b([Rr])un (?=`radiofix (train|schedule|ingest|promote|rollback|accept)\b)/g, (_, first) => (first === "R" ? "Use " : "use ")],
  [command("train"), "Train on the Models page"],
  [command("schedule \\S+ --now"), "“Retrain now” on the Models page"],
  [command("promote"), "Promote on the Models page"],
  [command("rollback"), "Roll back on the Models page"],
  [command("device list"), "the Live page"],
  [command("models"), "the Models page"],
  [command("ingest"), "Survey files in Set-up"],
  [command("exclude --undo"), "“Put back” in Set-up or Survey"],
  [command("exclude"), "“Leave out” in Set-up"],
  [command("accept"), "“Accept” in Set-up"],
  [command("collectors"), "the Health page"],
  [command("(tags|zone list|datasets)"), "Set-up"],
  [/ Make it with `radiofix site create`.*/g, " Choose or make one under All sites."],
  [/ Change its settings with `radiofix site set`\./g, ""],
  [/\.? (See \/openapi\.json|\/openapi\.json lists them)\./g, "."],
  [/ - at `\$\.([^`]*)`/g, ", in `$1`"],
];

export const inConsoleWords = (text) => REWORDINGS.reduce((said, [pattern, words]) => said.replace(pattern, words), text);

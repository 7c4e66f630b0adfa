"use strict";
// Every address is relative, to work behind a proxy. Text enters the page only as text nodes.

const SILENT_SECONDS = 15;
const NARROW = matchMedia("(max-width: 700px)");
const MAX_RUNNING = 100;
const MAX_COLUMN_LABELS = 20;

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const quiet = (...content) => element("p", { className: "quiet" }, ...content);
const hasEnded = (study) => ["finished", "interrupted"].includes(study.state);
const labelled = (cell) => Object.entries(cell)
  .map(([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`)
  .join(" ") || "the only cell";

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Text with mathematics comes as pairs of a tag and its words.
const TAGS = new Set(["i", "sub", "sup", "code"]);
const typeset = (spans) => spans.map(([tag, words]) => (TAGS.has(tag) ? element(tag, {}, words) : words));

function duration(seconds) {
  const [size, unit] = seconds < 90 ? [1, "s"] : seconds < 5400 ? [60, "min"] : [3600, "h"];
  return `${(seconds / size).toFixed(seconds < 10 * size ? 1 : 0)} ${unit}`;
}

function bytes(count) {
  return count < 1e9 ? `${Math.round(count / 1e6)} MB` : `${(count / 1e9).toFixed(2)} GB`;
}

// A part is rebuilt only when its data changes, so that a selection in it survives.
const shown = new Map();
function show(id, data, build) {
  const text = JSON.stringify(data);
  if (shown.get(id) !== text) byId(id).replaceChildren(...build(data));
  shown.set(id, text);
}

function fill(node, done, failed, pending, least) {
  const total = done + failed + pending || 1;
  const bad = failed && Math.max(least, (100 * failed) / total); // one failure must be visible
  const good = Math.min((100 * done) / total, 100 - bad);
  node.style.setProperty("--a", `${good}%`);
  node.style.setProperty("--b", `${good + bad}%`);
}

function studyLinks({ studies, id }) {
  if (studies.length < 2) return [];
  return studies.map((study) => {
    const link = { href: `study?id=${encodeURIComponent(study.id)}` };
    if (study.id === id) link.ariaCurrent = "page";
    const twin = studies.some((other) => other !== study && other.name === study.name);
    return element("a", link, `${twin ? study.id : study.name} · ${study.state}`);
  });
}

function notice(study) {
  const box = (className, ...content) => [element("div", { className }, ...content)];
  const line = (...content) => element("p", {}, ...content);
  const pre = (text) => element("pre", {}, text);
  const [report, status] = [pre(study.report_command ?? "orchestrator report CUBE"), pre(study.status_command ?? "orchestrator status CUBE")];
  const written = study.report ? [line(`Its report is on ${study.host}, at`), pre(study.report)]
    : study.report_error ? [line(`Its report could not be written: ${study.report_error}`), line("The results are saved. Once that is put right, this writes it:"), report]
      : [line("No report was written. This writes one:"), report];
  if (study.state === "finished") {
    const failures = study.failed ? `, with ${counted(study.failed, "failed cell")}` : "";
    return box(study.report_error || study.failed ? "" : "finished", line(`The run finished${failures}.`), ...written);
  }
  if (study.gave_up) {
    const remedy = line("The same code would fail again. ", element("a", { href: "#failures" }, "Read the error"), ", and correct the code or the study.");
    return box("", line(`The run stopped. ${study.ending}`), remedy, ...(study.report ? written : []));
  }
  if (study.state === "interrupted") {
    const cause = study.died ? "Its driver has gone, and these counts may be behind." : study.ending;
    const remedy = "What had finished is saved: submit it again to go on, or report on it with";
    return box("", line(`The run stopped. ${cause}`), line(remedy), report);
  }
  if (study.state === "running") return study.stalled ? box("", line(study.stalled)) : [];
  const since = new Date(Date.now() - 1000 * study.heartbeat_age).toLocaleTimeString([], { timeStyle: "short" });
  const doubt = study.state === "silent"
    ? `Nothing has been heard from the driver since ${since}. It may be suspended, as by Ctrl-Z, or cut off.`
    : "The run's dashboard has gone, as it does when the driver is killed.";
  return box("", line(`${doubt} The counts are the last known. This says how the run stands:`), status, line("And this reports on what is saved:"), report);
}

function successor(id) {
  const link = element("a", { href: `study${id ? `?id=${encodeURIComponent(id)}` : ""}` }, "Open it");
  return [element("div", {}, element("p", {}, "Another run is at this address now. ", link, "."))];
}

// The tile that was last touched keeps its counts up to date.
let touched = null;
function progressMap(map) {
  if (!map.columns) return [quiet("The study has one cell.")];
  const tiles = element("div", { className: "tiles" });
  const readout = element("p", { id: "tile", role: "status" }, "Touch a tile for its counts.");
  const widest = Math.max(...map.columns.map((label) => label.length));
  tiles.classList.toggle("crowded", widest * map.columns.length > 28);
  tiles.style.gridTemplateColumns = `fit-content(35%) repeat(${map.columns.length}, minmax(0, 1fr))`;
  tiles.style.gridTemplateRows = `repeat(${map.rows.length}, 1fr) auto`;
  const chosen = document.activeElement.classList.contains("tile");
  map.rows.forEach((row, i) => {
    tiles.append(element("div", { className: "row" }, row));
    map.columns.forEach((column, j) => {
      const [done, failed, pending] = [map.done[i][j], map.failed[i][j], map.pending[i][j]];
      const place = `${row} ${map.across}=${column}`.trim();
      const counts = done + failed + pending ? `${number(done)} done, ${number(failed)} failed, ${number(pending)} pending` : "skipped";
      const tile = element("button", { title: `${place}: ${counts}` });
      tile.className = done + failed + pending ? "tile fill" : "tile";
      tile.onclick = () => {
        tiles.querySelector("[aria-current]")?.removeAttribute("aria-current");
        [touched, tile.ariaCurrent, readout.textContent] = [place, "true", tile.title];
      };
      fill(tile, done, failed, pending, 12);
      tiles.append(tile);
      if (place === touched) tile.onclick();
      if (place === touched && chosen) queueMicrotask(() => tile.focus({ preventScroll: true }));
    });
  });
  const step = Math.ceil(map.columns.length / MAX_COLUMN_LABELS);
  tiles.append(
    element("div", { className: "row" }, map.across),
    ...map.columns.map((label, j) => element("div", { className: "column" }, j % step ? "" : label)),
  );
  const kinds = ["done", "failed", "pending", ...(tiles.querySelector(".tile:not(.fill)") ? ["skipped"] : [])];
  const key = kinds.map((kind) => element("span", { className: `key ${kind}`, style: `--colour: var(--${kind})` }, kind));
  const holds = map.pooled.length ? ` It holds every ${map.pooled.join(" and ")}.` : "";
  return [quiet(...key), tiles, readout, quiet(`A tile fills from the bottom as its cells end.${holds}`)];
}

function runningCells(cells) {
  if (!cells) return [quiet("Not known.")];
  if (!cells.length) return [quiet("No cell is running.")];
  const row = (tag, ...texts) => element("tr", {}, ...texts.map((text) => element(tag, {}, text)));
  const rows = cells.slice(0, MAX_RUNNING).map((cell) => {
    const name = element("code", { title: cell.worker }, labelled(cell.parameters));
    return row("td", name, duration(cell.seconds), `${Math.round(cell.cpu)}%`, bytes(cell.memory));
  });
  const table = element("table", {}, row("th", "cell", "time", "CPU", "memory"), ...rows);
  const more = cells.length - rows.length;
  return more ? [table, quiet(`And ${number(more)} that began later.`)] : [table];
}

function failures({ groups, failed, command }) {
  if (!groups.length) return [quiet("No cell has failed.")];
  const others = failed - groups.reduce((sum, group) => sum + group.count, 0);
  return [
    ...groups.flatMap(({ count, cell, error, replay }) => [
      element("p", {}, element("b", {}, counted(count, "cell")), `${count > 1 ? ", such as" : ":"} ${labelled(cell)}`),
      element("p", { className: "error" }, error),
      element("pre", {}, replay),
    ]),
    others > 0 ? quiet(`And ${counted(others, "cell")} of rarer causes.`) : "",
    quiet("The report lists every failed cell with its own error. This writes it, during the run too:"),
    element("pre", { id: "all-failures" }, command),
  ];
}

function previewParts(preview) {
  if (!preview) return [];
  if (preview.error) return [quiet(`They could not be drawn: ${preview.error}`)];
  const partial = preview.final ? "" : " (partial)";
  const figures = preview.figures.map(({ name, caption, wide, stacked }) => {
    const address = ({ png }) => `data:image/png;base64,${png}`;
    const source = stacked ? element("source", { media: NARROW.media, srcset: address(stacked), width: stacked.width }) : "";
    return element(
      "figure", {},
      element("h3", {}, name, partial),
      element("picture", {}, source, element("img", { src: address(wide), alt: caption, width: wide.width })),
      element("figcaption", {}, caption),
    );
  });
  const claims = preview.claims.flatMap(({ claim, verdicts, more }) => [
    element("h3", {}, ...typeset(claim), partial),
    ...verdicts.map(({ verdict, finding }) => element(
      "div", { className: "verdict" },
      element("span", { className: `badge ${verdict}` }, verdict.replace("_", " ")),
      element("span", {}, ...typeset(finding)),
    )),
    more ? quiet(`And ${number(more)} more.`) : "",
  ]);
  return [...figures, ...preview.omissions.map((spans) => quiet(...typeset(spans))), ...claims];
}

function previewNote(study, preview) {
  if (preview?.final) return "As in the report.";
  const total = number(study.total - study.skipped);
  const source = preview?.done ? `From ${number(preview.done)} of ${total} cells. ` : "";
  if (study.state !== "running") return `${source}A report has them for every cell that is done.`;
  if (study.drawing) return `${source}Drawing…`;
  if (!study.done) return "They appear once some cells are done.";
  return `${source}They are drawn as often as the run can spare the time.`;
}

// Beside the driver's own states, a run is "silent" or "unknown" when the page has lost touch.
function render(study, preview) {
  const text = (id, content) => show(id, content, () => [content]);
  if (study.state === "running" && study.heartbeat_age > SILENT_SECONDS) study = { ...study, state: "silent" };
  const running = study.state === "running";
  const state = study.state === "interrupted" ? "stopped" : study.state;
  text("name", study.name);
  text("state", state);
  byId("state").className = `badge ${study.state}`;
  show("studies", { studies: study.studies, id: study.id }, studyLinks);
  const boxes = notice(study);
  show("notice", boxes.map((box) => box.textContent), () => boxes);
  if (study.done === undefined) return;

  const share = `${Math.floor((100 * (study.done + study.failed)) / (study.total - study.skipped || 1))}%`;
  document.title = `${running ? share : state} · ${study.name}`;
  fill(byId("bar"), study.done, study.failed, study.pending + study.outdated, 0.4);
  for (const kind of ["done", "failed", "pending"]) text(kind, number(study[kind]));
  text("outdated", study.outdated ? `, and ${number(study.outdated)} outdated` : "");
  byId("failed").className = study.failed ? "bad" : "";
  text("time-left", !running ? "–" : study.time_left === null ? "not known" : duration(study.time_left));
  text("elapsed", duration(study.elapsed));
  text("workers", running ? number(study.workers ?? 0) : "–");
  text("threads", running && study.threads > study.workers ? `workers (${number(study.threads)} threads)` : "workers");
  const activity = running && study.activity && study.activity !== "computing" ? ` · ${study.activity}` : "";
  text("activity", `${study.cube}${activity}`);
  show("map", study.map, progressMap);
  show("running", running || hasEnded(study) ? study.running : null, runningCells);
  show("failures", { groups: study.failures, failed: study.failed, command: study.report_command }, failures);
  byId("partial").hidden = !preview || Boolean(preview.final);
  text("preview-note", previewNote(study, preview));
}

// A suspended driver takes a local dashboard with it, which then accepts requests and never answers.
async function get(path, query) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(60_000) });
  if (!response.ok) throw Object.assign(new Error(response.statusText), { status: response.status });
  return response.json();
}

// The server holds each request until it has news. A timer would be slowed in a hidden tab, which
// would then miss the end of a run that takes its server with it.
async function follow() {
  const chosen = new URLSearchParams(location.search).get("id") ?? "";
  let [study, preview, previews, heard, gone] = [null, null, 0, Date.now(), false];
  const refresh = () => {
    const age = study.heartbeat_age + (Date.now() - heard) / 1000;
    render({ ...study, heartbeat_age: age, ...(gone && !hasEnded(study) && { state: "unknown" }) }, preview);
  };
  setInterval(() => study && refresh(), 1000);
  for (;;) {
    try {
      const seen = document.hidden || (study && hasEnded(study)) ? {} : { seen: NARROW.matches ? "narrow" : 1 };
      const news = await get("study.json", { id: study?.id ?? chosen, after: study?.version ?? "", ...seen });
      if (study?.run && news.run !== study.run) break;
      [study, heard, gone] = [news, Date.now(), false];
      refresh();
      if ((study.previews ?? 0) !== previews) {
        preview = await get("study-preview.json", { id: study.id });
        previews = study.previews;
        byId("preview").replaceChildren(...previewParts(preview));
      }
      refresh();
    } catch (error) {
      if (study && error.status === 404) break;
      gone = error.name !== "TimeoutError";
      if (!study) {
        const words = error.status === 404 ? "No such study has run on this scheduler." : "The dashboard does not answer.";
        show("notice", words, () => [element("div", {}, element("p", {}, words))]);
      }
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
  gone = true;
  show("successor", study.studies.length > 1 ? study.id : "", successor);
}

follow();

// Unpacks the run, makes the rows of the two charts, and connects the controls.

const BUSY = 1, STATE_COLOURS = ["ground", "busy", "input", "room", "barrier"], BUFFER_COLOURS = 8;
// Free memory is left out of the picture if a tile reserves less than this share of it.
const FULL_ENOUGH = 0.25;
const every = (selector) => [...document.querySelectorAll(selector)];

function formatBytes(size) {
  const [unit, scale] = [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]].find(([, n]) => size >= n) ?? ["B", 1];
  // A tie goes to the even digit, as it does in the rest of the page.
  const format = { maximumSignificantDigits: 4, roundingMode: "halfEven", useGrouping: false };
  return `${(size / scale).toLocaleString("en-US", format)} ${unit}`;
}

/** Replace each place in `columns` by its numbers, which were stored as differences. */
async function unpack(run) {
  const packed = Uint8Array.from(atob(run.numbers), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const numbers = new Float64Array(await new Response(stream).arrayBuffer());
  const memories = Object.values(run.memories);
  const bands = memories.flatMap((memory) => memory.bands);
  for (const { columns } of [...run.tracks, ...(run.launches ? [run.launches] : []), ...memories, ...bands]) {
    for (const [name, [first, count]] of Object.entries(columns)) {
      const column = (columns[name] = numbers.subarray(first, first + count));
      for (let i = 1; i < count; i++) column[i] += column[i - 1];
    }
  }
}

function formatTime(run, cycles) {
  return `${Number(((cycles / run.clockHz) * 1e6).toPrecision(4)).toLocaleString("en-US")} µs`;
}

function duration(run, { start, length }, i) {
  return `${formatCount(length[i])} cycles (${formatTime(run, length[i])}) from cycle ${formatCount(start[i])}`;
}

function trackRow(run, track, height) {
  const { state, site, bytes, wait } = track.columns;
  const label = track.carries ? `${track.name}: ${track.carries}` : track.name;
  const colourOf = (i) => (state[i] === BUSY && track.kind !== "core" ? "dma" : STATE_COLOURS[state[i]]);
  const about = (i) => {
    const [op, source] = run.sites[site[i]];
    const name = track.kind === "controller" ? `program a shim: ${op}` : op;
    const time = duration(run, track.columns, i);
    if (state[i] === BUSY) return [name, label, time, bytes[i] && formatBytes(bytes[i]), source];
    const [awaited, place] = track.waits[wait[i]], at = (source) => (source ? ` (${source})` : "");
    return [`waiting for ${awaited}${at(place)}`, label, time, `${run.states[state[i]]}, before ${name}${at(source)}`];
  };
  const share = track.busy > 0 && track.busy < 0.005 ? "<1" : Math.round(100 * track.busy);
  return new IntervalRow(label, `${share}% busy`, height, track.columns, colourOf, about);
}

/** The row that names the launches, if there are several. */
function launchRows(run) {
  if (!run.launches) return [];
  const { columns, about } = run.launches;
  const describe = (i) => {
    const [name, bottleneck, source] = about[columns.launch[i]];
    return [name, duration(run, columns, i), bottleneck, source];
  };
  return [new IntervalRow("launch", "", 20, columns, (i) => `buffer${columns.launch[i] % BUFFER_COLOURS}`, describe)];
}

function memoryRows(run, memory, colours) {
  const { level, peak, reserved, capacity } = memory;
  const isToScale = reserved >= FULL_ENOUGH * capacity;
  const marks = [
    [reserved, "ink", `reserved ${formatBytes(reserved)}`, "left"],
    [capacity, "error", `capacity ${formatBytes(capacity)}${isToScale ? "" : ", above the picture"}`, "right"],
  ];
  const total = new LevelRow(
    `${level}, total live`, `peak ${formatBytes(peak)}`, 84, memory.columns, isToScale ? capacity : reserved, marks,
    (bytes, cycle) => [`${formatBytes(bytes)} live`, `at cycle ${formatCount(cycle)}`],
  );
  const bands = memory.bands.map((band) => {
    if (!colours.has(band.family)) colours.set(band.family, `buffer${colours.size % BUFFER_COLOURS}`);
    const place = `${formatBytes(band.bytes)} at 0x${band.address.toString(16).padStart(5, "0")}`;
    const about = (i) => [band.name + band.copy, band.part, place, duration(run, band.columns, i), band.source];
    const colourOf = () => colours.get(band.family);
    const label = band.name + (band.part && `, ${band.part.split(" (")[0]}`) + band.copy;
    return new IntervalRow(label, formatBytes(band.bytes), 18, band.columns, colourOf, about);
  });
  return [total, ...bands];
}

async function start(run) {
  await unpack(run);
  const view = new View(run.cycles), colours = new Map();
  const [timeline, occupancy] = ["timeline", "occupancy"].map(
    (id) => new Chart(document.getElementById(id), view, run.stalled),
  );
  const [scope, tile] = ["scope", "tile"].map((id) => document.getElementById(id));

  function showTracks() {
    const rank = (track) => (track.kind === "controller" ? 0 : track.kind === "core" ? 1 : track.isShim ? 2 : 3);
    const overview = run.tracks.filter((track) => rank(track) < 3).sort((a, b) => rank(a) - rank(b));
    const tracks = scope.value === "all" ? run.tracks : overview;
    const height = tracks.length > 30 ? 13 : 18;
    timeline.show([...launchRows(run), ...tracks.map((track) => trackRow(run, track, height))]);
  }

  function showTile() {
    const memory = run.memories[tile.value];
    const tracks = run.tracks.filter((track) => track.tile === tile.value).map((track) => trackRow(run, track, 18));
    occupancy.show([...launchRows(run), ...(memory ? memoryRows(run, memory, colours) : []), ...tracks]);
    for (const tables of every(".tables")) tables.hidden = tables.dataset.tile !== tile.value;
    for (const button of every("button.tile")) button.setAttribute("aria-pressed", button.dataset.tile === tile.value);
  }

  view.listeners.push(() => {
    const range = `cycles ${formatCount(view.first)} to ${formatCount(view.last)} (${formatTime(run, view.width)})`;
    for (const output of every(".range")) output.textContent = range;
  });
  scope.addEventListener("change", showTracks);
  tile.addEventListener("change", showTile);
  for (const button of every("button.tile")) {
    button.addEventListener("click", () => {
      tile.value = button.dataset.tile;
      showTile();
      document.getElementById("one-tile").scrollIntoView();
    });
  }
  for (const button of every("[data-zoom]")) {
    const factor = { in: 0.5, out: 2 }[button.dataset.zoom];
    button.addEventListener("click", () => (factor ? view.zoom(factor) : view.show(0, Infinity)));
  }
  if (run.tracks.length <= 16) scope.value = "all";
  showTracks();
  showTile();
  view.show(0, Infinity);
}

const run = JSON.parse(document.getElementById("data").textContent);
if (run) await start(run);
document.body.classList.add("ready");

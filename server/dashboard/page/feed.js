// The feed of events.

import { byId, html, show } from "./dom.js";
import { chip, dot, isCalm, isLive, quiet, whole } from "./words.js";

// For each kind: its tone, and its words for one event and, of arcs, for many.
const KINDS = {
  ready: ["settled", "is ready"],
  joined: ["settled", "joined"],
  suspected: ["suspected", "is suspected"],
  alive: ["settled", "is alive after all"],
  dead: ["down", "is dead"],
  departed: ["stopped", "departed"],
  evicted: ["down", "was evicted"],
  "leaf set repaired": ["settled", "Leaf set repaired"],
  "arc moved": ["repairing", "moved", "moved"],
  "arc split": ["stopped", "split", "split"],
  "arc elected": ["stopped", "elected a leader", "elected leaders"],
  "arc retired": ["stopped", "left this peer", "left this peer"],
  gap: ["suspected", "Some events were missed"],
  silent: ["down", "stopped answering"],
  heard: ["settled", "is up"],
  outage: ["down", "Some arcs lost their majority"],
  "outage over": ["settled", "Every arc has a majority again"],
  calm: ["settled", "All replicas are in place again"],
};

// BURST is the longest pause, in milliseconds, between events that belong together.
const BURST = 2000;
const MAX_NOTICED = 200;
let noticed = [];

// compare adds to the feed what changed between two views. A peer's own events
// reach only as far as its leaf set.
export function compare(before, view, events) {
  const wasLive = new Set(before.peers.filter(isLive).map((peer) => peer.id));
  const recent = events.filter((event) => Date.parse(event.time) > Date.parse(before.time) - BURST);
  const told = (peer, ...kinds) => recent.some((event) => event.peer === peer.id && kinds.includes(event.kind));
  const changes = [
    ...view.peers.filter((peer) => wasLive.has(peer.id) && !isLive(peer) && !told(peer, "suspected", "dead", "departed", "evicted"))
      .map((peer) => ({ kind: "silent", peer: peer.id })),
    ...view.peers.filter((peer) => !wasLive.has(peer.id) && isLive(peer) && !told(peer, "joined", "alive"))
      .map((peer) => ({ kind: "heard", peer: peer.id })),
    view.unavailable && !before.unavailable && { kind: "outage" },
    before.unavailable && !view.unavailable && { kind: "outage over" },
    isCalm(view.peers) && !view.unavailable && !isCalm(before.peers) && { kind: "calm" },
  ];
  noticed = [...noticed, ...changes.filter(Boolean).map((change) => ({ ...change, time: view.time }))].slice(-MAX_NOTICED);
}

// gather makes one line of each kind in a run of arc events. One death moves many
// arcs, which would push the death itself out of sight.
function gather(events) {
  const lines = [];
  let run = new Map();
  for (const event of events) {
    const line = run.get(event.kind);
    if (event.arc && line && Date.parse(event.time) - Date.parse(line.time) < BURST) {
      line.time = event.time;
      line.arcs.add(event.arc);
      continue;
    }
    lines.push({ ...event, arcs: new Set([event.arc]) });
    if (event.arc) run.set(event.kind, lines.at(-1));
    else run = new Map();
  }
  return lines;
}

function sentence({ kind, peer, arc, arcs, replicas }) {
  const [, one = kind, many = kind] = KINDS[kind] ?? [];
  if (!arc) return [peer && kind !== "leaf set repaired" ? [chip(peer), " "] : kind === "ready" && "This peer ", one];
  if (arcs.size === 1) {
    return ["Arc ", html("code", {}, arc), ` ${one}`, kind === "arc moved" && replicas && [" to ", replicas.map((id) => [chip(id), " "])]];
  }
  const names = [...arcs].sort();
  return [`${whole(arcs.size)} arcs ${many} `, quiet(html("code", {}, names.slice(0, 5).join(" "), names.length > 5 && " …"))];
}

export function drawFeed({ events }) {
  const oldestFirst = [...gather(events), ...noticed].sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const lines = oldestFirst.reverse().map((line) =>
    html("li", { "data-kind": line.kind },
      html("time", { datetime: line.time }, new Date(line.time).toLocaleTimeString("en-GB")),
      dot(KINDS[line.kind]?.[0] ?? "stopped"), html("span", {}, sentence(line))));
  show(byId("events"), lines.length ? lines : html("li", { class: "quiet" }, "Nothing has happened yet."));
}

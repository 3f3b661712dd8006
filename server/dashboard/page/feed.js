// The feed of events.

import { byId, html, show } from "./dom.js";
import { chip, dot, isCalm, isLive, nameOf, quiet, whole } from "./words.js";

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
// ECHO is how far apart a view and the peer's own event may tell of one change.
const ECHO = 20000;
const GONE = ["suspected", "dead", "departed", "evicted"];
const TOLD_BY = { silent: GONE, departed: GONE, heard: ["joined", "alive", "ready"] };
const MAX_NOTICED = 200;
let noticed = [];

// compare adds to the feed what changed between two views. A peer's own events
// reach only as far as its leaf set.
export function compare(before, view) {
  const wasLive = new Set(before.peers.filter(isLive).map((peer) => peer.id));
  const changes = [
    ...view.peers.filter((peer) => wasLive.has(peer.id) && !isLive(peer))
      .map((peer) => ({ kind: peer.health === "stopped" ? "departed" : "silent", peer: peer.id })),
    ...view.peers.filter((peer) => !wasLive.has(peer.id) && isLive(peer)).map((peer) => ({ kind: "heard", peer: peer.id })),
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

const isTold = (change, events) => events.some((event) =>
  event.peer === change.peer && TOLD_BY[change.kind]?.includes(event.kind) && Math.abs(Date.parse(event.time) - Date.parse(change.time)) < ECHO);

function sentence(state, { kind, peer, arc, arcs, replicas }) {
  const named = (id) => chip(id, nameOf(state, id));
  const [, one = kind, many = kind] = KINDS[kind] ?? [];
  if (!arc) return [peer && kind !== "leaf set repaired" ? [named(peer), " "] : kind === "ready" && "This peer ", one];
  if (arcs.size === 1) {
    return ["Arc ", html("code", {}, arc), ` ${one}`, kind === "arc moved" && replicas && [" to ", replicas.map((id) => [named(id), " "])]];
  }
  const names = [...arcs].sort();
  return [`${whole(arcs.size)} arcs ${many} `, quiet(html("code", {}, names.slice(0, 5).join(" "), names.length > 5 && " …"))];
}

export function drawFeed(state) {
  const { events } = state;
  const oldestFirst = [...gather(events), ...noticed.filter((change) => !isTold(change, events))].sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const lines = oldestFirst.reverse().map((line) =>
    html("li", { "data-kind": line.kind },
      html("time", { datetime: line.time }, new Date(line.time).toLocaleTimeString("en-GB")),
      dot(KINDS[line.kind]?.[0] ?? "stopped"), html("span", {}, sentence(state, line))));
  show(byId("events"), lines.length ? lines : html("li", { class: "quiet" }, "Nothing has happened yet."));
}

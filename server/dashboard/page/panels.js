// A key's route, the chosen peer, and the tables of peers and mirrors.

import { byId, html, show } from "./dom.js";
import { chip, duration, isLive, peerChip, plural, quiet, rate, sharedDigits, size, stressed, tag, whole } from "./words.js";

const MAX_ROWS = 100;
const WORST_FIRST = ["down", "suspected", "stopped", "starting", "repairing", "settled"];
const DIGITS = [..."0123456789abcdef"];

const RULES = {
  start: "asks",
  "leaf set": "leaf set: closest to the key",
  table: "prefix table: a longer shared prefix",
  remembered: "remembered from an earlier lookup",
  "rare case": "empty slot: any peer that is closer",
};

export function drawRoute(state) {
  const { location } = state;
  if (!location?.guid) {
    const hint = state.key ? "Looking…" : "See the hops that a request takes from this peer to the key’s root, and which peers hold the key.";
    return show(byId("route"), html("p", { class: location ? "bad" : "quiet" }, location?.error ?? hint));
  }
  const root = location.route.at(-1);
  const hops = location.hops.map(({ peer, rule }, i) =>
    html("li", {}, html("span", { class: "step" }, i), peerChip(state, peer, sharedDigits(peer, location.guid)),
      quiet(RULES[rule] ?? rule), i === location.hops.length - 1 && tag("root")));
  const unavailable = !location.replicas?.length || state.view.unavailable?.some((outage) => outage.arc === location.arc);
  const replicas = (location.replicas ?? []).map((id) => [peerChip(state, id), id === location.leader && !unavailable && tag("leader")]);
  show(byId("route"),
    html("p", { id: "routed" }, quiet("Key "), html("code", {}, state.key)),
    html("p", {}, quiet("GUID "), html("span", { class: "guid" }, stressed(location.guid, sharedDigits(root, location.guid)))),
    html("ol", { id: "hops" }, hops),
    html("h3", {}, "Replicas", location.arc && quiet("of arc ", html("code", {}, location.arc))),
    html("div", { id: "replicas", class: "chips" }, replicas),
    unavailable && html("p", { class: "bad" }, "This key is unavailable: its arc has no live majority."));
}

// leafSet lays the leaves out in ring order, on the side where each is nearer.
function leafSet(state, { id, leaf_set: leaves }) {
  if (!leaves?.length) return html("p", { class: "quiet" }, "Empty: this peer is alone.");
  const offset = (leaf) => Number(BigInt.asIntN(128, BigInt(`0x${leaf}`) - BigInt(`0x${id}`)));
  const sorted = leaves.toSorted((a, b) => offset(a) - offset(b));
  const side = (sign) => html("div", { class: "chips" }, sorted.filter((leaf) => offset(leaf) * sign > 0).map((leaf) => peerChip(state, leaf)));
  return html("div", { id: "leaves" }, side(-1), peerChip(state, id), side(1));
}

function prefixTable({ id, table: slots }) {
  if (!slots?.length) return html("p", { class: "quiet" }, "Empty.");
  const cell = (row, digit) => {
    if (id[row] === DIGITS[digit]) return html("td", { class: "own" }, "self");
    const slot = slots.find((s) => s.row === row && s.digit === digit);
    if (!slot) return html("td", {});
    const title = slot.peers.join("\n") + (slot.rtt_ns ? `\nround trip ${duration(slot.rtt_ns)}` : "");
    const start = Math.max(row - 3, 0);
    return html("td", {}, chip(slot.peers[0], html("span", {}, stressed(slot.peers[0].slice(start, start + 4), row + 1 - start)), title));
  };
  const rows = Array.from({ length: Math.max(...slots.map((slot) => slot.row)) + 1 }, (_, row) =>
    html("tr", {}, html("th", { scope: "row" }, `${id.slice(0, row)}…`), DIGITS.map((_, digit) => cell(row, digit))));
  return html("div", { class: "scroll" }, html("table", { id: "slots" },
    html("tr", {}, html("th", {}, "prefix"), DIGITS.map((digit) => html("th", { scope: "col" }, digit))), rows));
}

const whyNoDetail = (peer) =>
  (peer?.health === "stopped" ? "This peer was stopped." : "This peer does not answer. Start it, or check its machine and its network.");

const table = (heads, rows) =>
  html("table", {}, html("thead", {}, html("tr", {}, heads.map((head) => html("th", { scope: "col" }, head)))), html("tbody", {}, rows));
const cells = (values) => values.map((value) => html("td", {}, value));

export function drawMirrors({ view }) {
  const rows = Object.entries(view.mirrors ?? {}).map(([name, m]) => html("tr", {}, cells([
    name, m.hits + m.misses ? `${whole((100 * m.hits) / (m.hits + m.misses))}%` : "–",
    ...[m.hits, m.stale, m.misses, m.bypasses, m.errors].map(whole), ...[m.served_bytes, m.saved_bytes].map((bytes) => size(bytes).join(" ")),
  ])));
  byId("mirrors-card").hidden = rows.length === 0;
  show(byId("mirrors"), table(["Mirror", "Hit ratio", "Hits", "Stale", "Misses", "Bypasses", "Errors", "Served", "Saved"], rows));
}

export function drawPeer(state) {
  const { chosen, detail, view } = state;
  const title = html("h2", {}, `Peer ${state.peers.get(chosen)?.name ?? ""}`, html("span", { class: "guid" }, chosen),
    chosen === view.self && tag("this peer"), chosen === view.coordinator && tag("coordinator"),
    detail?.role && detail.role !== "member" && tag(detail.role));
  if (!detail?.id) return show(byId("peer"), title, html("p", { class: detail ? "bad" : "quiet" }, detail ? whyNoDetail(state.peers.get(chosen)) : "Asking…"));
  const since = new Date(detail.started).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const services = Object.entries(detail.services ?? {}).map(([name, address]) => `${name} ${address}`);
  show(byId("peer"), title,
    html("p", { class: "quiet" }, [detail.host, `up since ${since}`, plural(detail.counts.links, "link"), ...services].join(" · ")),
    html("h3", {}, "Leaf set", quiet("its neighbours, before and after it on the ring")), leafSet(state, detail),
    html("h3", {}, "Prefix table", quiet("the nearest peer for each next digit")), prefixTable(detail));
}

export function drawPeers(state) {
  const filter = state.filter.trim().toLowerCase();
  const rank = (peer) => WORST_FIRST.indexOf(peer.health);
  const found = [...state.peers.values()]
    .filter((peer) => peer.id.startsWith(filter) || peer.health.startsWith(filter) ||
      [peer.name, peer.zone, peer.host].some((text) => text?.toLowerCase().includes(filter)))
    .sort((a, b) => rank(a) - rank(b));
  const zoned = found.some((peer) => peer.zone);
  const rows = found.slice(0, MAX_ROWS).map((peer) => {
    const figures = [peer.reach?.way ?? "", `${whole(peer.arcs)} (${whole(peer.leading)})`,
      size(peer.bytes).join(" "), size(peer.disk_room).join(" "), rate(peer.requests)];
    return html("tr", { class: peer.id === state.chosen ? "chosen" : "" },
      cells([peerChip(state, peer.id), zoned ? peer.zone : peer.host, quiet(peer.health), ...figures.map((figure) => (isLive(peer) ? figure : "–"))]));
  });
  show(byId("peers"), table(["Peer", zoned ? "Zone" : "Host", "Health", "Links", "Arcs (led)", "Data", "Disk room", "Requests/s"], rows),
    found.length > MAX_ROWS && html("p", { class: "quiet" }, `${whole(found.length - MAX_ROWS)} more; filter to find them.`),
    found.length === 0 && html("p", { class: "quiet" }, "No peer fits the filter."));
}

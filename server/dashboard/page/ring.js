// The drawing. A place on the ring is a fraction of a turn, clockwise from the top.

import { byId, show, svg } from "./dom.js";
import { isLive, nameOf, plural, rate, size, whole } from "./words.js";

const RADIUS = 244;
const LOAD_BASE = RADIUS + 9;
const LOAD_HEIGHT = 36;
const LABELS = LOAD_BASE + LOAD_HEIGHT + 14;
// Load is drawn against the busiest peer's, but an idle ring should look idle.
const LEAST_SCALE = { requests: 10, messages: 100, bytes: 1024 };

// On a phone the ring takes the whole width, and the names go inside it.
const narrow = matchMedia("(max-width: 600px)");

const place = (id) => parseInt(id.slice(0, 13).padEnd(13, "0"), 16) / 16 ** 13;
const clockwise = (from, to) => (((to - from) % 1) + 1) % 1;
const apart = (a, b) => Math.min(clockwise(a, b), clockwise(b, a));
const round = (n) => Math.round(n * 100) / 100;
const point = (at, radius) => [round(radius * Math.sin(2 * Math.PI * at)), round(-radius * Math.cos(2 * Math.PI * at))];
const path = (kind, d) => svg("path", { class: kind, d });
const circle = (kind, [cx, cy], r, more) => svg("circle", { class: kind, cx, cy, r, ...more });
const text = (kind, [x, y], words) => svg("text", { class: kind, x, y }, words);
const spoke = (at, inner, outer) => `M${point(at, inner)}L${point(at, outer)}`;

// sweep goes along a circle in two halves, since SVG cannot draw a whole turn in one.
function sweep(from, to, radius) {
  const bend = (at) => `A${radius},${radius} 0 0 ${to > from ? 1 : 0} ${point(at, radius)}`;
  return bend((from + to) / 2) + bend(to);
}

// arcPath draws an arc, which is written as a hex prefix and its length in bits.
function arcPath(kind, arc, radius) {
  const [prefix, bits] = arc.split("/");
  const width = Math.max(2 ** -bits, 0.002);
  const gap = Math.min(width / 8, 0.001);
  const from = place(prefix) + gap;
  return path(kind, `M${point(from, radius)}${sweep(from, from + width - 2 * gap, radius)}`);
}

function dial() {
  const digits = [..."0123456789abcdef"];
  return [
    circle("track", [0, 0], RADIUS),
    path("tick", digits.map((_, i) => spoke(i / 16, RADIUS - 44, RADIUS - 30)).join("")),
    digits.map((digit, i) => text("digit", point((i + 0.5) / 16, RADIUS - 38), digit)),
  ];
}

// loadBand raises over each peer's part of the ring, where it is the root, a block
// as high as its load.
function loadBand(live, measure, most) {
  const scale = Math.max(LEAST_SCALE[measure], most);
  const blocks = live.map((peer, i) => {
    const at = place(peer.id);
    const before = clockwise(place(live.at(i - 1).id), at) || 1;
    const after = clockwise(at, place(live[(i + 1) % live.length].id)) || 1;
    const gap = Math.min((before + after) / 20, 0.002);
    const [from, to] = [at - before / 2 + gap, at + after / 2 - gap];
    const top = round(LOAD_BASE + 2 + ((LOAD_HEIGHT - 2) * peer[measure]) / scale);
    return `M${point(from, LOAD_BASE)}${sweep(from, to, LOAD_BASE)}L${point(to, top)}${sweep(to, from, top)}Z`;
  });
  return path("load", blocks.join(""));
}

// chord is a curve from one place to another. It bends inwards enough to be seen
// even between neighbours, and stays clear of the words in the middle.
function chord(from, to, inset) {
  const turn = clockwise(from, to) <= 0.5 ? clockwise(from, to) : -clockwise(to, from);
  const depth = RADIUS - inset - 16 - 130 * Math.sqrt(Math.abs(turn));
  const splay = turn / 5;
  const points = [point(from, RADIUS - inset), point(from + splay, depth), point(to - splay, depth), point(to, RADIUS - inset)];
  const middle = [0, 1].map((k) => round((points[0][k] + 3 * points[1][k] + 3 * points[2][k] + points[3][k]) / 8));
  return { d: `M${points[0]}C${points.slice(1).join(" ")}`, middle, last: points[2], end: points[3] };
}

function chosenLayer({ detail }) {
  if (!detail?.id) return [];
  const known = (detail.table ?? []).map((slot) => chord(place(detail.id), place(slot.peers[0]), 0).d);
  return [
    path("known", known.join("")),
    (detail.arcs ?? []).map((arc) => arcPath(arc.leader === detail.id ? "held leading" : "held", arc.arc, RADIUS - 23)),
  ];
}

function hopLayer({ location }, inset) {
  const route = location?.route ?? [];
  const hops = route.slice(1).map((id, i) => chord(place(route[i]), place(id), inset));
  // Late hops are short, and their numbers would lie on each other.
  const numbered = (hop, i) => hops.slice(0, i).every((other) => Math.hypot(...hop.middle.map((v, k) => v - other.middle[k])) > 20);
  return [
    hops.map(({ d, last, end }) => {
      const degrees = (Math.atan2(end[1] - last[1], end[0] - last[0]) * 180) / Math.PI;
      const head = svg("path", { class: "mark", d: "M3,0L-11,-6L-8,0L-11,6Z", transform: `translate(${end}) rotate(${round(degrees)})` });
      return [path("hop", d), head];
    }),
    hops.map((hop, i) => numbered(hop, i) && [circle("mark", hop.middle, 10), text("number", hop.middle, i + 1)]),
  ];
}

function keyPin(location) {
  if (!location?.guid) return [];
  const at = place(location.guid);
  const [x, y] = point(at, LABELS - 10);
  return [path("pin", spoke(at, RADIUS - 6, LABELS - 10)), path("mark", `M${x},${y - 8}l8,8l-8,8l-8,-8Z`)];
}

function peerLayer(state, dotSize) {
  const onRing = (id) => point(place(id), RADIUS);
  const marked = Math.max(dotSize, 4);
  const dot = (peer) => {
    const [x, y] = onRing(peer.id);
    const r = peer.health === "settled" ? dotSize : Math.max(dotSize - (isLive(peer) ? 0 : 1.5), 6);
    const arm = r * 0.38;
    return [
      circle(`dot ${peer.health}`, [x, y], r, { "data-id": peer.id }),
      peer.health === "down" && path("cross", `M${x - arm},${y - arm}l${2 * arm},${2 * arm}m0,${-2 * arm}l${-2 * arm},${2 * arm}`),
    ];
  };
  const peers = [...state.peers.values()];
  return [
    svg("g", {}, (state.location?.replicas ?? []).map((id) => circle("replica", onRing(id), marked + 4))),
    svg("g", {}, peers.filter((peer) => peer.health === "settled").map(dot)),
    svg("g", {}, peers.filter((peer) => peer.health !== "settled").map(dot)),
    [state.chosen, state.pointed].map((id) => id && circle("chosen", onRing(id), marked + 8)),
  ];
}

// clipped keeps a long name's end, where those of one fleet differ.
const clipped = (name, most) => (name.length > most ? `…${name.slice(1 - most)}` : name);

// labelLayer names as many peers as fit, the ones that matter first.
function labelLayer(state) {
  const { view, location } = state;
  const peers = [...state.peers.values()];
  const few = peers.length <= 40;
  const ailing = peers.filter((peer) => peer.health !== "settled").map((peer) => peer.id);
  const wanted = new Set([state.chosen, ...(location?.route ?? []).toReversed(), view.self, ...ailing.slice(0, 40), ...(few ? state.peers.keys() : [])]);
  const taken = [];
  return [...wanted].map((id) => {
    const at = place(id);
    const side = apart(at, 0) < 0.03 || apart(at, 0.5) < 0.03 ? 0 : at < 0.5 ? 1 : -1;
    const [outwards, scale] = narrow.matches ? [-1, 1.8] : [1, 1];
    const [x, y] = point(at, (narrow.matches ? RADIUS - 34 : LABELS) + outwards * 14 * Math.abs(Math.cos(2 * Math.PI * at)));
    const centre = x + 34 * side * outwards * scale;
    if (taken.some(([x2, y2]) => Math.abs(centre - x2) < 76 * scale && Math.abs(y - y2) < 32 * scale)) return [];
    taken.push([centre, y]);
    const health = state.peers.get(id)?.health;
    const note = [id === view.self && "this peer", id === location?.route?.at(-1) && "root", health !== "settled" && health].findLast(Boolean);
    const align = `halo ${["left", "", "right"][side * outwards + 1]}`;
    return [text(align, [x, note ? y - 8 * scale : y], clipped(nameOf(state, id), 11)), note && text(`minor ${align}`, [x, y + 8 * scale], note)];
  });
}

function centre(state, live) {
  const peer = state.peers.get(state.pointed);
  const lines = (...all) => all.map((line, i) => text("minor halo", [0, narrow.matches ? 26 + 28 * i : 20 + 18 * i], line));
  if (!peer) {
    const copies = Math.min(state.view.replicas, live.length);
    return [text("total halo", [0, -16], whole(live.length)), lines(`${live.length === 1 ? "peer" : "peers"} up`, narrow.matches ? "" : `${plural(copies, "replica")} of each key`)];
  }
  return [
    text("focus halo", [0, -10], clipped(nameOf(state, peer.id), 24)),
    lines([peer.host.slice(0, 30), peer.health].filter(Boolean).join(" · "),
      isLive(peer) ? `${rate(peer.requests)} requests/s · ${size(peer.bytes).join(" ")}` : ""),
  ];
}

export function drawRing(state) {
  const live = [...state.peers.values()].filter(isLive);
  const dotSize = round(Math.max(Math.min(13, 420 / state.peers.size + 1), 1.6));
  const most = Math.max(0, ...live.map((peer) => peer[state.measure]));
  show(byId("most"), `load, up to ${state.measure === "bytes" ? size(most).join(" ") : `${rate(most)}/s`}`);
  const layers = [
    dial(),
    loadBand(live, state.measure, most),
    chosenLayer(state),
    (state.view.unavailable ?? []).map((outage) => arcPath("outage", outage.arc, RADIUS)),
    [state.location?.arc && arcPath("arc", state.location.arc, RADIUS), keyPin(state.location)],
    peerLayer(state, dotSize),
    hopLayer(state, Math.max(dotSize, 4) + 11),
    labelLayer(state),
    centre(state, live),
  ];
  byId("ring").setAttribute("viewBox", narrow.matches ? "-306 -306 612 612" : "-400 -340 800 680");
  byId("ring").classList.toggle("crowded", dotSize < 6);
  byId("ring").classList.toggle("pointing", Boolean(state.pointed));
  show(byId("ring"), layers.map((layer) => svg("g", {}, layer)));
}

// peerAt returns the peer nearest to a pointer that is near the ring. Among a
// thousand, a dot is too small to aim at.
export function peerAt(state, event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("ring").getScreenCTM().inverse());
  const radius = Math.hypot(x, y);
  if (radius < RADIUS - 30 || radius > LABELS + 70) return undefined;
  const at = Math.atan2(x, -y) / (2 * Math.PI);
  const away = (id) => apart(place(id), at);
  return [...state.peers.keys()].reduce((best, id) => (best && away(best) <= away(id) ? best : id), undefined);
}

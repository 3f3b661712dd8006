// Uses Node's Redis libraries as their manuals say. See libraries_test.go for the arguments.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const IORedis = require("ioredis");
const { createClient, WatchError } = require("redis");

const password = process.argv[2];
const [ports, sentinels] = process.argv.slice(3).map((list) => list.split(",").map(Number));
const host = "127.0.0.1";
const url = (i) => `redis://:${password}@${host}:${ports[i]}`;
const io = ports.map((port) => new IORedis({ host, port, password }).on("error", () => {}));
const node = ports.map((_, i) => createClient({ url: url(i) }).on("error", () => {}));
const times = (n, f) => Promise.all(Array.from({ length: n }, (_, i) => f(i)));

async function commands() {
  const bytes = Buffer.from([0, 255, 13, 10]);
  assert.deepEqual(await io[0].pipeline().set("a", "1", "EX", 1000, "NX").incr("a").set("b", bytes).exec(),
    [[null, "OK"], [null, 2], [null, "OK"]]);
  assert.deepEqual(await io[1].getBuffer("b"), bytes);
  assert.deepEqual(await io[2].multi().incr("a").rename("a", "c").exec(), [[null, 3], [null, "OK"]]);

  await node[0].watch("c");
  await node[1].set("c", "changed");
  await assert.rejects(node[0].multi().del("c").exec(), WatchError);

  await node[0].mSet(Array.from({ length: 1000 }, (_, i) => [`scan:${i}`, "v"]));
  const found = new Set();
  for await (const key of node[1].scanIterator({ MATCH: "scan:*", COUNT: 10 })) found.add(key);
  assert.equal(found.size, 1000);
}

async function caches() {
  const { Keyv } = require("keyv");
  const KeyvRedis = require("@keyv/redis").default;
  const [here, there] = [0, 1].map((i) => new Keyv({ store: new KeyvRedis(url(i)), namespace: "cache" }));
  here.on("error", assert.fail);
  await here.setMany([{ key: "a", value: { n: 1 } }, { key: "b", value: 2, ttl: 1e6 }, { key: "c", value: 3 }]);
  assert.deepEqual(await there.hasMany(["a", "x", "b"]), [true, false, true]);
  assert.deepEqual(await there.getMany(["a", "b"]), [{ n: 1 }, 2]);
  assert.equal(await there.deleteMany(["a", "b"]), true);
  assert.deepEqual(await here.hasMany(["a", "b", "c"]), [false, false, true]);
  await here.clear();
  assert.equal(await there.has("c"), false);
  await Promise.all([here.disconnect(), there.disconnect()]);
}

async function sessionsAndRequestLimits() {
  const express = require("express");
  const session = require("express-session");
  const { RedisStore } = require("connect-redis");
  const { rateLimit } = require("express-rate-limit");
  const LimitStore = require("rate-limit-redis").RedisStore;
  const stores = node.map((client) => new RedisStore({ client }));
  const servers = await times(3, async (i) => {
    const server = express()
      .use(rateLimit({ windowMs: 3600e3, limit: 4, store: new LimitStore({ sendCommand: (...args) => node[i].sendCommand(args) }) }))
      .use(session({ store: stores[i], secret: "test", resave: false, saveUninitialized: false }))
      .get("/", (request, response) => response.json((request.session.visits = (request.session.visits ?? 0) + 1)))
      .listen(0, host);
    await once(server, "listening");
    return server;
  });
  let cookie = "";
  const answers = [];
  for (let i = 0; i < 5; i++) {
    const response = await fetch(`http://${host}:${servers[i % 3].address().port}/`, { headers: { cookie } });
    cookie ||= response.headers.get("set-cookie").split(";")[0];
    answers.push(response.ok ? await response.json() : response.status);
  }
  assert.deepEqual(answers, [1, 2, 3, 4, 429]);
  assert.equal(await stores[0].length(), 1);
  await stores[1].clear();
  assert.equal(await stores[2].length(), 0);
}

async function locks() {
  const Redlock = require("redlock").default;
  await times(12, async (i) => {
    const db = io[i % 3];
    let lock = await new Redlock([db], { retryCount: -1, retryDelay: 10, retryJitter: 10 }).acquire(["lock:a", "lock:b"], 600e3);
    const n = Number(await db.get("guarded"));
    lock = await lock.extend(600e3);
    await db.set("guarded", n + 1);
    await lock.release();
  });
  assert.equal(await io[0].get("guarded"), "12");
}

async function rateLimits() {
  const { RateLimiterRedis, RateLimiterRes } = require("rate-limiter-flexible");
  const options = { points: 25, duration: 3600 };
  const limiters = [
    ...io.map((storeClient) => new RateLimiterRedis({ storeClient, ...options })),
    ...node.map((storeClient) => new RateLimiterRedis({ storeClient, useRedisPackage: true, ...options })),
  ];
  const refused = (reason) => assert.ok(reason instanceof RateLimiterRes, reason);
  const allowed = await times(90, (i) => limiters[i % 6].consume("user").catch(refused));
  assert.equal(allowed.filter(Boolean).length, 25);
  assert.equal((await limiters[1].get("user")).consumedPoints, 90);
}

async function channels() {
  const named = io[0].duplicate();
  const patterned = await node[1].duplicate().connect();
  const { promise, resolve } = withResolvers();
  await named.subscribe("news");
  await patterned.pSubscribe("n*", (message, channel) => resolve([channel, message]));
  const heard = Promise.all([once(named, "message"), promise]);
  await io[2].publish("news", "hello");
  assert.deepEqual(await heard, [["news", "hello"], ["news", "hello"]]);
  await Promise.all([named.quit(), patterned.quit()]);
}

function withResolvers() {
  let resolve;
  return { promise: new Promise((f) => (resolve = f)), resolve };
}

async function failover() {
  const db = new IORedis({ name: "kringle", password, sentinelPassword: password, sentinels: sentinels.map((port) => ({ host, port })) }).on("error", () => {});
  await db.set("kept", 1);
  console.log("kill", db.stream.remotePort);
  await once(process.stdin, "data");
  assert.equal(await db.incr("kept"), 2);
}

async function main() {
  await Promise.all(node.map((client) => client.connect()));
  for (const part of [commands, caches, sessionsAndRequestLimits, locks, rateLimits, channels, failover]) {
    console.log(part.name);
    await part();
  }
  console.log("done");
}

main().then(() => process.exit(0), (error) => {
  console.error(error);
  process.exit(1);
});

// Usage: node ioredis.cjs PORT TOKEN
const assert = require("node:assert/strict");
const Redis = require("ioredis");

async function main(port, password) {
  const redis = new Redis({ host: "127.0.0.1", port, password, connectionName: "test", retryStrategy: null });
  assert.equal(await redis.set("a", "1", "EX", 1000, "NX"), "OK");
  assert.deepEqual(await redis.pipeline().incr("a").append("a", "0").mget("a", "b").exec(),
    [[null, 2], [null, 2], [null, ["20", null]]]);
  const bytes = Buffer.from([0, 255, 13, 10]);
  await redis.set("b", bytes);
  assert.deepEqual(await redis.getBuffer("b"), bytes);
  assert.deepEqual((await redis.scanStream({ match: "[ab]" }).toArray()).flat().sort(), ["a", "b"]);
  await assert.rejects(redis.multi().set("c", "1").exec(), /MULTI is not supported/);
  assert.equal(await redis.del("a", "b", "c"), 2);
  await redis.quit();
  console.log("done");
}

main(Number(process.argv[2]), process.argv[3]).catch((error) => {
  console.error(error);
  process.exit(1);
});

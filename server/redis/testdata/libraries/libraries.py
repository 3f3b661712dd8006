"""Uses Python's Redis libraries as their manuals say. See libraries_test.go for the arguments."""

import sys
from concurrent.futures import ThreadPoolExecutor

import django
import limits
import redis
from django.conf import settings
from redis.sentinel import Sentinel

HOST = "127.0.0.1"
PASSWORD = sys.argv[1]
PORTS, SENTINELS = ([int(port) for port in ports.split(",")] for ports in sys.argv[2:])
URLS = [f"redis://:{PASSWORD}@{HOST}:{port}" for port in PORTS]
PEERS = [redis.Redis.from_url(url) for url in URLS]

settings.configure(
    SECRET_KEY="test",
    SESSION_CACHE_ALIAS="0",
    CACHES={name: {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": url} for name, url in zip(["0", "1", "2", "default"], URLS * 2)},
)
django.setup()


def equal(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def together(times, f):
    """Calls f with the number of a peer, on eight threads."""
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(f, (i % 3 for i in range(times))))


def transactions():
    def increment(pipe):
        n = int(pipe.get("watched") or 0)
        pipe.multi()
        pipe.set("watched", n + 1)

    together(24, lambda i: PEERS[i].transaction(increment, "watched"))
    equal(PEERS[0].get("watched"), b"24")


def caches():
    from django.core.cache import caches

    here, there = caches["0"], caches["1"]
    here.set("count", 0, 1000)
    together(400, lambda i: caches[str(i)].incr("count"))
    equal(there.get("count"), 400)
    assert 0 < there.ttl("count") <= 1000

    here.set_many({"a:1": [1], "a:2": "two", "b": 3})
    equal(dict(there.get_many(["a:1", "a:2", "x"])), {"a:1": [1], "a:2": "two"})
    equal(there.add("b", 4), False)
    equal(there.delete_pattern("a:*"), 2)
    equal(here.has_key("a:1"), False)
    with here.lock("cached"):
        equal(there.lock("cached").acquire(blocking=False), False)
    here.clear()
    equal(there.get("b"), None)


def sessions():
    from django.contrib.sessions.backends.cache import SessionStore

    session = SessionStore()
    session["user"] = "ada"
    session.save()
    session.cycle_key()
    equal(SessionStore(session.session_key)["user"], "ada")
    key = session.session_key
    session.flush()
    equal(SessionStore().exists(key), False)


def locks():
    def increment(i):
        with PEERS[i].lock("lock", timeout=600, sleep=0.01) as lock:
            n = int(PEERS[i].get("guarded") or 0)
            assert lock.extend(10) and lock.reacquire()
            PEERS[i].set("guarded", n + 1)

    together(24, increment)
    equal(PEERS[0].mget("guarded", "lock"), [b"24", None])


def rate_limits():
    storages = [limits.storage.storage_from_string(url) for url in URLS]
    limiters = [limits.strategies.FixedWindowRateLimiter(storage) for storage in storages]
    limit = limits.parse("25/hour")
    equal(sum(together(60, lambda i: limiters[i].hit(limit, "user"))), 25)
    limiters[0].clear(limit, "user")
    equal(limiters[1].test(limit, "user"), True)


def channels():
    named, patterned = PEERS[0].pubsub(), PEERS[1].pubsub()
    named.subscribe("news")
    patterned.psubscribe("n*")
    equal([next(s.listen())["type"] for s in (named, patterned)], ["subscribe", "psubscribe"])
    equal(PEERS[2].pubsub_numsub("news"), [(b"news", 1)])
    PEERS[2].publish("news", "hello")
    for subscription in (named, patterned):
        message = next(subscription.listen())
        equal((message["channel"], message["data"]), (b"news", b"hello"))
        subscription.close()


def failover():
    sentinel = Sentinel([(HOST, port) for port in SENTINELS], password=PASSWORD)
    db = sentinel.master_for("kringle")
    db.set("kept", 1)
    print("kill", sentinel.discover_master("kringle")[1], flush=True)
    sys.stdin.readline()
    equal(db.incr("kept"), 2)


for part in (transactions, caches, sessions, locks, rate_limits, channels, failover):
    part()
print("done")

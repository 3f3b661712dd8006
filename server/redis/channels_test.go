package redis

import (
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/kringle/kringle/pubsub"
)

func TestSubscriberAgreesWithRedis(t *testing.T) {
	server, theirAddress := serve(t, Config{}), realRedis(t)
	for _, protocol := range []string{"2", "3"} {
		ours, theirs := [2]*probe{server.member(t), server.member(t)}, [2]*probe{dial(t, theirAddress), dial(t, theirAddress)}
		ours[0].do("HELLO", protocol)
		theirs[0].do("HELLO", protocol)
		// Each step is who sends what, and how many replies the subscriber and the publisher get.
		for _, step := range []struct {
			sender  int
			command string
			replies [2]int
		}{
			{0, "UNSUBSCRIBE", [2]int{1, 0}}, {0, "SUBSCRIBE a b a", [2]int{3, 0}}, {0, "PSUBSCRIBE n[ae]w* *x", [2]int{2, 0}},
			{0, "SSUBSCRIBE s", [2]int{1, 0}}, {0, "PING", [2]int{1, 0}}, {0, "PING x", [2]int{1, 0}}, {0, "GET k", [2]int{1, 0}},
			{1, "PUBLISH a 1", [2]int{1, 1}}, {1, "PUBLISH now 2", [2]int{0, 1}}, {1, "PUBLISH news 3", [2]int{1, 1}},
			{1, "SPUBLISH s 4", [2]int{1, 1}}, {1, "EVAL return(redis.call('publish','box',5)) 0", [2]int{1, 1}},
			{1, "PUBSUB CHANNELS a*", [2]int{0, 1}}, {1, "PUBSUB NUMSUB a c", [2]int{0, 1}}, {1, "PUBSUB NUMPAT", [2]int{0, 1}},
			{1, "PUBSUB SHARDCHANNELS", [2]int{0, 1}},
			{0, "UNSUBSCRIBE a c", [2]int{2, 0}}, {1, "PUBLISH a 6", [2]int{0, 1}}, {0, "UNSUBSCRIBE", [2]int{1, 0}},
			{0, "PUNSUBSCRIBE *x", [2]int{1, 0}}, {0, "SUNSUBSCRIBE", [2]int{1, 0}}, {0, "PUNSUBSCRIBE", [2]int{1, 0}}, {0, "GET k", [2]int{1, 0}},
		} {
			ours[step.sender].send(step.command)
			theirs[step.sender].send(step.command)
			for who, n := range step.replies {
				for range n {
					if got, want := ours[who].receive(), theirs[who].receive(); got != want {
						t.Fatalf("RESP%s: %s brings %q, and from Redis %q", protocol, step.command, got, want)
					}
				}
			}
		}
	}
}

func TestChannelsSpanTheRing(t *testing.T) {
	servers := serveAll(t, 3)
	publisher, named, patterned := servers[0].member(t), servers[1].member(t), servers[2].member(t)
	named.expect("SUBSCRIBE news", "*[$subscribe $news :1]")
	patterned.expect("PSUBSCRIBE ne*", "*[$psubscribe $ne* :1]")
	peer := servers[2].cfg.Store
	next, stop := iter.Pull2(peer.Subscribe(t.Context(), "news"))
	defer stop()
	if _, err, _ := next(); err != nil {
		t.Fatal(err)
	}
	publisher.converse(`
		PUBSUB NUMSUB news => *[$news :1]
		PUBSUB NUMPAT => :1
		WATCH k => +OK
		SET k 1 => +OK`)
	publisher.send("MULTI", "PUBLISH news aborted", "EXEC")
	publisher.replies("+OK", "+QUEUED", "*nil")

	const n = 100
	for i := range n {
		publisher.send(fmt.Sprint("PUBLISH news ", i))
	}
	for i := range n {
		publisher.replies(":0")
		named.replies(fmt.Sprintf("*[$message $news $%d]", i))
		patterned.replies(fmt.Sprintf("*[$pmessage $ne* $news $%d]", i))
	}
	if e, err, _ := next(); string(e.Data) != "0" {
		t.Errorf("a subscriber in Go gets %v, %v", e, err)
	}
	if err := peer.PublishAll(t.Context(), []pubsub.Publication{{Channel: "news", Data: []byte("go")}}); err != nil {
		t.Fatal(err)
	}
	named.replies("*[$message $news $go]")
	patterned.replies("*[$pmessage $ne* $news $go]")

	named.Close()
	eventually(t, "the subscription ends with its client", func() bool { return publisher.do("PUBSUB", "CHANNELS") == "*[]" })
}

func TestSubscriberThatReadsNothingIsDropped(t *testing.T) {
	log, logger := newLog()
	server := serve(t, Config{Logger: logger})
	server.member(t).expect("SUBSCRIBE news", "*[$subscribe $news :1]")
	publisher, message := server.member(t), strings.Repeat("m", pubsub.MaxMessage)
	eventually(t, "it is gone", func() bool { return publisher.do("PUBLISH", "news", message) == ":0" })
	log.expect(t, "too far behind")
}

func TestMessageCountsOnceForAllItsSubscribers(t *testing.T) {
	const messages = 12 // More than sockets buffer.
	server := serve(t, Config{MaxMemory: 2 * messages * pubsub.MaxMessage})
	subscribers := make([]*probe, 6)
	for i := range subscribers {
		subscribers[i] = server.member(t)
		subscribers[i].expect("SUBSCRIBE news", "*[$subscribe $news :1]")
	}
	publisher, message := server.member(t), strings.Repeat("m", pubsub.MaxMessage)
	for range messages {
		publisher.do("PUBLISH", "news", message)
		subscribers[0].replies("*[$message $news $mmm...")
	}
	subscribers[1].Close()
	for _, p := range subscribers[2:] {
		for range messages {
			p.replies("*[$message $news $mmm...")
		}
	}
}

func TestEachPeerIsItsOwnSentinel(t *testing.T) {
	server := serve(t, Config{Store: newPuppet(t)})
	server.stranger(t).converse(`
		SENTINEL get-master-addr-by-name any => *[$127.0.0.1 $` + server.port() + `]
		SENTINEL MASTERS => *[*[$name $kringle $ip $127.0.0.1...
		SENTINEL replicas any => *[]
		SENTINEL failover any => -ERR unknown subcommand...`)
}

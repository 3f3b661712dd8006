package redis

import (
	"net"
	"strings"

	"github.com/kringle/kringle/server/redis/resp"
)

// masterNames are for clients that look their master up in a list. The others may use any name.
var masterNames = []string{"kringle", "mymaster"}

// sentinel names this peer as the master, at the address by which the client has reached it.
// So a client that has several peers as its sentinels uses the first that answers. That
// tells a stranger nothing, and many clients show a sentinel no password.
func sentinel(c *conn, args []string) *call {
	host, port, err := net.SplitHostPort(c.socket.LocalAddr().String())
	if err != nil {
		return answer(resp.Errorf("ERR this connection has no TCP address"))
	}
	master := func(name string) resp.Reply {
		var pairs []resp.Reply
		for _, word := range []string{
			"name", name, "ip", host, "port", port, "runid", "", "flags", "master", "role-reported", "master",
			"num-slaves", "0", "num-other-sentinels", "0", "quorum", "1",
		} {
			pairs = append(pairs, resp.Text(word))
		}
		return resp.Map(pairs...)
	}
	switch sub := strings.ToLower(args[1]); {
	case sub == "masters" && len(args) == 2:
		return answer(resp.Array(master(masterNames[0]), master(masterNames[1])))
	case len(args) != 3:
	case sub == "get-master-addr-by-name":
		return answer(resp.Array(resp.Text(host), resp.Text(port)))
	case sub == "master":
		return answer(master(args[2]))
	case sub == "sentinels" || sub == "replicas" || sub == "slaves":
		return answer(resp.Array())
	}
	return badSubcommand(args, "GET-MASTER-ADDR-BY-NAME, MASTER, MASTERS, REPLICAS, SLAVES and SENTINELS")
}

func role(*conn, []string) *call {
	return answer(resp.Array(resp.Text("master"), resp.Integer(0), resp.Array()))
}

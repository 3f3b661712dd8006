package redis

import (
	"context"
	"crypto/subtle"
	"strings"

	"github.com/kringle/kringle/server/redis/resp"
	"github.com/kringle/kringle/server/redis/script"
)

var (
	wrongPass  = resp.Errorf("WRONGPASS invalid username-password pair. The user is default, and the password is this peer's token, or one from peer token create.")
	otherToken = resp.Errorf("ERR this connection has logged in with another token; open a new one")
	badName    = resp.Errorf("ERR Client names cannot contain spaces, newlines or special characters.")
)

// logIn forgives the line end that comes with a token read from its file.
func (c *conn) logIn(user, password string) (refusal resp.Reply, ok bool) {
	cfg, password := &c.server.cfg, strings.TrimSpace(password)
	anyUser := user == "default" || user == ""
	var store Store
	grant := cfg.Tokens.Grant(c.ctx, password)
	switch {
	case grant != nil && (anyUser || user == grant.Name()):
		store = grant
	case anyUser && cfg.Token != "" && subtle.ConstantTimeCompare([]byte(password), []byte(cfg.Token)) == 1:
		store, grant = cfg.Store, nil
	default:
		return wrongPass, false
	}
	if c.store != nil && c.grant != grant {
		// Commands that are still under way would change hands.
		return otherToken, false
	}
	if c.store == nil {
		c.store, c.grant = store, grant
		c.takeToken()
	}
	c.setMember(true)
	return refusal, true
}

func (c *conn) takeToken() {
	if c.grant != nil {
		c.token = c.grant.Token()
		stop := c.grant.OnEnd(func() { c.drop("its token was revoked or has expired") })
		context.AfterFunc(c.ctx, func() { stop() })
	}
}

func auth(c *conn, args []string) *call {
	user := "default"
	if len(args) == 3 {
		user = args[1]
	}
	if len(args) > 3 {
		return answer(badSyntax)
	}
	if refusal, ok := c.logIn(user, args[len(args)-1]); !ok {
		return answer(refusal)
	}
	return answer(resp.OK)
}

func hello(c *conn, args []string) *call {
	version, name := int64(2), c.name
	if c.resp3 {
		version = 3
	}
	if len(args) > 1 {
		var ok bool
		if version, ok = parseInt(args[1]); !ok {
			return answer(resp.Errorf("ERR Protocol version is not an integer or out of range"))
		}
		if version != 2 && version != 3 {
			return answer(resp.Errorf("NOPROTO unsupported protocol version"))
		}
	}
	for i := 2; i < len(args); i += 2 {
		switch option := strings.ToLower(args[i]); {
		case option == "auth" && i+2 < len(args):
			if refusal, ok := c.logIn(args[i+1], args[i+2]); !ok {
				return answer(refusal)
			}
			i++
		case option == "setname" && i+1 < len(args):
			name = args[i+1]
		default:
			return answer(resp.Errorf("ERR Syntax error in HELLO option '%.64s'", args[i]))
		}
	}
	if !c.member.Load() {
		return answer(noAuth)
	}
	if !validName(name) {
		return answer(badName)
	}
	c.resp3, c.name = version == 3, name
	return answer(resp.Map(
		resp.Text("server"), resp.Text("kringle"), resp.Text("version"), resp.Text(script.Dialect), resp.Text("proto"), resp.Integer(version),
		resp.Text("id"), resp.Integer(c.id), resp.Text("mode"), resp.Text("standalone"), resp.Text("role"), resp.Text("master"),
		resp.Text("modules"), resp.Array()))
}

func validName(name string) bool {
	return len(name) <= 1024 && !strings.ContainsFunc(name, func(r rune) bool { return r < '!' || r > '~' })
}

func quit(c *conn, _ []string) *call {
	c.quitting = true
	return answer(resp.OK)
}

func reset(c *conn, _ []string) *call {
	c.name, c.resp3 = "", false
	c.unsubscribeAll()
	if c.member.Load() { // A stranger must not renew its own deadline.
		c.setMember(false)
	}
	return c.endTransaction(answer(resp.Status("RESET")))
}

func ping(_ *conn, args []string) *call {
	switch len(args) {
	case 1:
		return answer(resp.Status("PONG"))
	case 2:
		return answer(resp.Text(args[1]))
	}
	return answer(wrongArity(args[0]))
}

func selectDB(_ *conn, args []string) *call {
	switch n, ok := parseInt(args[1]); {
	case !ok:
		return answer(notInteger)
	case n != 0:
		return answer(resp.Errorf("ERR DB index is out of range: a ring is database 0; keep keys apart with prefixes"))
	}
	return answer(resp.OK)
}

func client(c *conn, args []string) *call {
	switch sub := strings.ToLower(args[1]); {
	case sub == "id" && len(args) == 2:
		return answer(resp.Integer(c.id))
	case sub == "getname" && len(args) == 2:
		if c.name == "" {
			return answer(resp.Null)
		}
		return answer(resp.Text(c.name))
	case sub == "setname" && len(args) == 3:
		if !validName(args[2]) {
			return answer(badName)
		}
		c.name = args[2]
		return answer(resp.OK)
	case sub == "setinfo" && len(args) == 4:
		return answer(resp.OK)
	}
	return badSubcommand(args, "ID, GETNAME, SETNAME and SETINFO")
}

func badSubcommand(args []string, known string) *call {
	return answer(resp.Errorf("ERR unknown subcommand or wrong number of arguments for '%.64s': %s has only %s",
		args[1], strings.ToUpper(args[0]), known))
}

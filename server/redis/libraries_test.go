//go:build unix

package redis

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kringle/kringle/ring"
)

// target is servers for a program of testdata/libraries. That gets the password, three
// ports and the sentinels' ports as arguments. It prints "kill PORT" and waits for a line
// to have a server killed, and prints "done" at the end.
type target struct {
	password         string
	ports, sentinels []string
	kill             func(port string)
}

func (to target) run(t *testing.T, command []string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], append(command[1:], to.password, strings.Join(to.ports, ","), strings.Join(to.sentinels, ","))...)
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr = "testdata/libraries", &complaints
	in, err := cmd.StdinPipe()
	noError(t, err)
	out, err := cmd.StdoutPipe()
	noError(t, err)
	noError(t, cmd.Start())
	var last string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		last = lines.Text()
		t.Log(last)
		if port, ok := strings.CutPrefix(last, "kill "); ok {
			to.kill(port)
			fmt.Fprintln(in)
		}
	}
	if err := cmd.Wait(); err != nil || last != "done" {
		t.Errorf("%v\n%s", err, &complaints)
	}
}

// startOnFreePort runs redis-server, whose arguments follow a file of settings.
func startOnFreePort(t *testing.T, settings string, args ...string) (port string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	l.Close()
	dir := t.TempDir()
	port = fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
	noError(t, os.WriteFile(filepath.Join(dir, "conf"), []byte("bind 127.0.0.1\nport "+port+"\n"+settings), 0o600))
	server := exec.CommandContext(t.Context(), program(t, "redis-server"), append([]string{"conf"}, args...)...)
	server.Dir = dir
	noError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	eventually(t, "redis-server listens", func() bool {
		socket, err := net.Dial("tcp", l.Addr().String())
		return err == nil && socket.Close() == nil
	})
	return port
}

// control is one redis-server and its sentinel. With no replica, it is not killed.
func control(t *testing.T) target {
	port := startOnFreePort(t, "save ''\nrequirepass "+token+"\n")
	sentinel := startOnFreePort(t, "sentinel monitor kringle 127.0.0.1 "+port+" 1\nsentinel auth-pass kringle "+token+"\n", "--sentinel")
	return target{token, []string{port, port, port}, []string{sentinel}, func(string) {}}
}

// Node finds its modules through NODE_PATH. Python's are Debian's.
func TestStockLibraries(t *testing.T) {
	r := startProcesses(t)
	for language, command := range map[string][]string{
		"go": {"go", "run", "."}, "node": {"node", "libraries.cjs"}, "python": {"/usr/bin/python3", "libraries.py"},
	} {
		t.Run(language+"/redis-server", func(t *testing.T) { control(t).run(t, command) })
		t.Run(language+"/ring", func(t *testing.T) {
			noError(t, r.Settle(t.Context()))
			password, err := r.Client(1).CreateToken(t.Context(), ring.Token{Name: language, Prefix: language + "/"})
			noError(t, err)
			to, peers := target{password: password}, map[string]int{}
			for peer := 1; peer <= r.Len(); peer++ {
				port := fmt.Sprint(redisAddress(t, r, peer).Port)
				to.ports, peers[port] = append(to.ports, port), peer
			}
			to.sentinels = to.ports
			to.kill = func(port string) {
				noError(t, r.Kill(peers[port]))
				t.Cleanup(func() { noError(t, r.Start(context.Background(), peers[port])) })
			}
			to.run(t, command)
		})
	}
}

package caches

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// squidSettings make Squid a mirror that serves all from memory and logs nothing.
const squidSettings = `http_port %s accel no-vhost defaultsite=origin
cache_peer %s parent %s 0 no-query no-digest no-netdb-exchange originserver
http_access allow all
never_direct allow all
visible_hostname localhost
dns_nameservers 127.0.0.1
udp_incoming_address 127.0.0.1
cache_mem 256 MB
maximum_object_size 32 MB
maximum_object_size_in_memory 32 MB
access_log none
cache_log /dev/null
pid_filename none
pinger_enable off
shutdown_lifetime 0 seconds
`

// rival gives the command line of a server that is to mirror origin at address.
type rival func(dir, address string, origin *url.URL) ([]string, error)

func squid(dir, address string, origin *url.URL) ([]string, error) {
	file := filepath.Join(dir, "squid.conf")
	settings := fmt.Appendf(nil, squidSettings, address, origin.Hostname(), origin.Port())
	return []string{"squid", "-N", "-n", fmt.Sprint("bench", os.Getpid()), "-f", file}, os.WriteFile(file, settings, 0o644)
}

func varnish(dir, address string, origin *url.URL) ([]string, error) {
	return []string{
		"varnishd", "-F", "-a", address, "-b", origin.Host, "-T", "none", "-s", "malloc,256m", "-n", filepath.Join(dir, "varnish"),
	}, nil
}

// start runs a rival until the lab closes, and returns its URL.
func (l *lab) start(ctx context.Context, r rival) (string, error) {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := probe.Addr().String()
	probe.Close()
	// Started by root, both go on as users of their own, who must read the folder.
	if err := os.Chmod(l.dir, 0o755); err != nil {
		return "", err
	}
	line, err := r(l.dir, address, l.origin)
	if err != nil {
		return "", err
	}
	ctx, stop := context.WithCancel(ctx)
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = l.dir, &output, 5*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Start(); err != nil {
		stop()
		return "", err
	}
	end := func() { stop(); _ = cmd.Wait() }
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if _, err := fetch(ctx, "http://"+address+objectPath(1, 0)); err == nil {
			l.undo = append(l.undo, end)
			return "http://" + address, nil
		}
	}
	end()
	return "", fmt.Errorf("%s did not start: %s", line[0], output.Bytes())
}

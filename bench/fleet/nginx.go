//go:build linux

package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// nginxSettings take the upstream's address, the address to listen on, and the
// server's own lines. Connections are kept on both sides, and nothing is logged.
const nginxSettings = `daemon off;
pid pid;
error_log stderr crit;
events { worker_connections 1024; }
http {
	access_log off;
	sendfile on;
	tcp_nopush on;
	keepalive_requests 1000000;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	uwsgi_temp_path temp;
	scgi_temp_path temp;
	proxy_cache_path cache levels=1 keys_zone=files:32m max_size=10g inactive=1d use_temp_path=off;
	proxy_cache files;
	proxy_cache_lock on;
	proxy_http_version 1.1;
	proxy_set_header Connection "";
	proxy_buffer_size 64k;
	proxy_buffers 16 64k;
	upstream next { server %s; keepalive 256; keepalive_requests 1000000; }
	server {
		listen %s;
		%s
	}
}
`

// The cipher is the one that peers choose.
const (
	warmServer = `ssl_certificate ../tls.pem; ssl_certificate_key ../tls.pem; ssl_protocols TLSv1.3;
		ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
		open_file_cache max=500; output_buffers 2 128k;
		location / { proxy_pass http://next; }`
	newServer = `proxy_ssl_protocols TLSv1.3; location / { proxy_pass https://next; }`
)

// nginx is a master process with a worker for each core.
type nginx struct {
	dir, address string
	cmd          *exec.Cmd
}

func startNginx(ctx context.Context, dir, origin string) (*nginx, error) {
	if err := writeCertificate(filepath.Join(dir, "tls.pem")); err != nil {
		return nil, err
	}
	return launch(ctx, dir, strings.TrimPrefix(origin, "http://"), " ssl", warmServer)
}

func (n *nginx) runner(ctx context.Context) (*runner, error) {
	front, err := launch(ctx, filepath.Dir(n.dir), n.address, "", newServer)
	if err != nil {
		return nil, err
	}
	return &runner{url: "http://" + front.address, pids: front.pids(), dir: front.dir, stop: front.close}, nil
}

func launch(ctx context.Context, parent, upstream, listenFlags, server string) (*nginx, error) {
	dir, err := os.MkdirTemp(parent, "nginx")
	if err != nil {
		return nil, err
	}
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	probe.Close()
	n := &nginx{dir: dir, address: probe.Addr().String()}
	settings := fmt.Sprintf("worker_processes %d;\n"+nginxSettings, runtime.NumCPU(), upstream, n.address+listenFlags+" reuseport", server)
	if os.Geteuid() == 0 {
		settings += "user root;\n" // or its workers could not enter the folder
	}
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(settings), 0o600); err != nil {
		return nil, err
	}
	n.cmd = exec.Command("nginx", "-e", "stderr", "-p", dir, "-c", "nginx.conf")
	n.cmd.Stderr, n.cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := n.cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w; install it, for instance with apt install nginx-light", err)
	}
	// It listens before it starts its workers.
	for end := time.Now().Add(20 * time.Second); len(n.pids()) <= runtime.NumCPU(); time.Sleep(20 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(end) {
			n.close()
			return nil, errors.New("nginx did not start")
		}
	}
	return n, nil
}

func (n *nginx) pids() []int {
	pids := []int{n.cmd.Process.Pid}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", pids[0]))
	for word := range strings.FieldsSeq(string(children)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}

func (n *nginx) close() {
	_ = n.cmd.Process.Signal(syscall.SIGTERM)
	_ = n.cmd.Wait()
}

// writeCertificate writes a self-signed certificate and its key to one file.
func writeCertificate(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	return os.WriteFile(path, append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600)
}

//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// garageSettings take a folder, the shared secret, and two addresses. Garage keeps
// three synced copies, as Kringle does. The rest suits large values that do not compress.
const garageSettings = `metadata_dir = "%[1]s/meta"
data_dir = "%[1]s/data"
replication_factor = 3
metadata_fsync = true
data_fsync = true
compression_level = "none"
block_size = "10MiB"
rpc_secret = "%[2]s"
rpc_bind_addr = "%[3]s"
rpc_public_addr = "%[3]s"

[s3_api]
s3_region = "garage"
api_bind_addr = "%[4]s"
`

// garageCluster is three processes of Garage, with one bucket.
type garageCluster struct {
	program string
	// settings and s3 are each member's file and address.
	settings, s3 []string
	servers      []*exec.Cmd
}

func startGarage(ctx context.Context, program, dir string) (_ *objectStore, err error) {
	g := &garageCluster{program: program}
	defer func() {
		if err != nil {
			g.close()
		}
	}()
	secret := randomHex(32)
	for member := range members {
		if err := g.start(filepath.Join(dir, strconv.Itoa(member)), secret); err != nil {
			return nil, err
		}
	}
	key, password := "GK"+randomHex(12), randomHex(32)
	if err := g.form(ctx, key, password); err != nil {
		return nil, err
	}
	store := &objectStore{
		name: "Garage", rival: true, close: g.close,
		url: func(member int) string { return "http://" + g.s3[member] + "/bench/" },
		// It then takes no SHA-256 of the body.
		login: []string{"--aws-sigv4", "aws:amz:garage:s3", "-u", key + ":" + password, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"},
	}
	for _, server := range g.servers {
		store.pids = append(store.pids, server.Process.Pid)
	}
	return store, nil
}

func (g *garageCluster) start(dir, secret string) error {
	var addresses [2]string
	for i := range addresses {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		addresses[i] = probe.Addr().String()
		probe.Close()
	}
	file := dir + ".toml"
	if err := os.WriteFile(file, fmt.Appendf(nil, garageSettings, dir, secret, addresses[0], addresses[1]), 0o600); err != nil {
		return err
	}
	server := exec.Command(g.program, "-c", file, "server")
	server.Env, server.SysProcAttr = []string{"RUST_LOG=error"}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		return err
	}
	g.settings, g.s3, g.servers = append(g.settings, file), append(g.s3, addresses[1]), append(g.servers, server)
	return nil
}

// form joins the members, and makes the bucket and its key.
func (g *garageCluster) form(ctx context.Context, key, password string) error {
	var steps []string
	for member := range members {
		address, err := g.tell(ctx, member, "node id -q")
		if err != nil {
			return err
		}
		if member > 0 {
			steps = append(steps, "node connect "+address)
		}
		id, _, _ := strings.Cut(address, "@")
		steps = append(steps, fmt.Sprintf("layout assign -z zone%d -c 100G %s", member, id))
	}
	steps = append(steps, "layout apply --version 1", "bucket create bench",
		"key import --yes "+key+" "+password, "bucket allow --read --write bench --key "+key)
	for _, step := range steps {
		if _, err := g.tell(ctx, 0, step); err != nil {
			return err
		}
	}
	return nil
}

// tell repeats a command until the member is ready for it.
func (g *garageCluster) tell(ctx context.Context, member int, command string) (string, error) {
	var out []byte
	err := await(ctx, func(context.Context) (err error) {
		// A command that is cut short may have had its effect, so each takes its time.
		out, err = exec.CommandContext(ctx, g.program, append([]string{"-c", g.settings[member]}, strings.Fields(command)...)...).Output()
		return err
	})
	if err != nil {
		return "", fmt.Errorf("garage %s: %w", command, err)
	}
	return strings.TrimSpace(string(out)), nil
}

func (g *garageCluster) close() {
	for _, server := range g.servers {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
}

func randomHex(n int) string {
	b := make([]byte, n)
	rand.Read(b)
	return hex.EncodeToString(b)
}

//go:build unix

package redis

import (
	"flag"
	"net"
	"testing"
	"time"

	"github.com/kringle/kringle/testnet"
)

var (
	withProcesses = flag.Bool("processes", false, "run the slow tests on peers that are processes: stock libraries, and kill -9")
	peerBinary    = flag.String("peer", "", "the peer program for -processes, if it is built already")
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startProcesses(t *testing.T) *testnet.Processes {
	if !*withProcesses {
		t.Skip("needs -processes")
	}
	binary := *peerBinary
	if binary == "" {
		var err error
		binary, err = testnet.Build(t.TempDir())
		noError(t, err)
	}
	r, err := testnet.StartProcesses(t.Context(), testnet.ProcessConfig{
		Binary: binary, Dir: t.TempDir(), Peers: 3, ReplaceAfter: time.Hour,
		Flags: func(int) []string { return []string{"--redis", "127.0.0.1:0"} },
	})
	noError(t, err)
	t.Cleanup(r.Close)
	return r
}

func redisAddress(t *testing.T, r *testnet.Processes, peer int) *net.TCPAddr {
	status, err := r.Client(peer).Status(t.Context())
	noError(t, err)
	address, err := net.ResolveTCPAddr("tcp", status.Services["redis"])
	noError(t, err)
	return address
}

//go:build linux

package main

import (
	"strings"
	"testing"
)

func TestRatiosAreTakenWithinARow(t *testing.T) {
	var out strings.Builder
	table{
		{"put", "etcd", true, 100, "a"}, {"failover", "etcd", true, 1 / 0.8, "b"},
		{"put", "ours", false, 250, "c"}, {"failover", "ours", false, 1 / 1.6, "d"},
	}.write(&out)
	_, body, _ := strings.Cut(out.String(), "\n")
	want := "put etcd a put ours c 2.50 (etcd) failover etcd b failover ours d 0.50 (etcd)"
	if got := strings.Join(strings.Fields(body), " "); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

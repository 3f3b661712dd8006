//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	accounts      = 16
	accountPrefix = "account/"
	tellers       = 4
)

// writeKeys makes the file that an export of n keys would be.
func writeKeys(path string, n int) error {
	type placed struct {
		position uint64
		key      string
	}
	all := make([]placed, n)
	for i := range all {
		key := fmt.Sprintf("backup/%08d", i)
		all[i] = placed{wire.Position(wire.Users, key), key}
	}
	slices.SortFunc(all, func(a, b placed) int { return cmp.Compare(a.position, b.position) })
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	value := make([]byte, 128)
	err = keys.WriteFile(f, func(yield func(string, []byte) bool) {
		for i := 0; i < n && yield(all[i].key, value); {
			i++
		}
	})
	return errors.Join(err, f.Close())
}

// exportDuringTransfers wants the accounts, which start at nothing, to add up in each file.
func (b bench) exportDuringTransfers(ctx context.Context) error {
	var all errgroup.Group
	working, stop := context.WithCancel(ctx)
	for i := range tellers {
		teller := b.ring.Client(1 + i%*peers)
		all.Go(func() (err error) {
			for err == nil && working.Err() == nil {
				err = kv.Update(ctx, teller, transfer)
			}
			return err
		})
	}
	var err error
	for i := 0; i < *exports && err == nil; i++ {
		err = b.exportAndAddUp(ctx)
	}
	stop()
	return errors.Join(err, all.Wait())
}

func transfer(tx *kv.Tx) error {
	for n, i := range rand.Perm(accounts)[:2] {
		key := fmt.Sprint(accountPrefix, i)
		value, err := tx.Get(key)
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return err
		}
		balance, _ := strconv.Atoi(string(value))
		tx.Put(key, []byte(strconv.Itoa(balance+2*n-1)))
	}
	return nil
}

func (b bench) exportAndAddUp(ctx context.Context) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		_, err := b.Export(ctx, w)
		w.CloseWithError(err)
	}()
	sum := 0
	err := keys.ReadFile(r, func(key string, value io.Reader) error {
		if !strings.HasPrefix(key, accountPrefix) {
			return nil
		}
		var balance int
		_, err := fmt.Fscan(value, &balance)
		sum += balance
		return err
	})
	if err == nil && sum != 0 {
		err = fmt.Errorf("an export's accounts add up to %d", sum)
	}
	return err
}

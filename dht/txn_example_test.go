package dht_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
)

// Money moves between two accounts, or does not move at all.
func Example_transfer() {
	ctx := context.Background()
	dir := sure(os.MkdirTemp("", "bank"))
	defer os.RemoveAll(dir)
	node := sure(dht.Start(ctx, dht.Config{Dir: dir, Listen: []string{"127.0.0.1:0"}}))
	defer node.Close()
	sure(node.Put(ctx, "alice", []byte("100")))
	sure(node.Put(ctx, "bob", []byte("0")))

	credit := func(tx *kv.Tx, account string, amount int) error {
		text, err := tx.Get(account)
		if err != nil {
			return err
		}
		balance, err := strconv.Atoi(string(text))
		if err != nil || balance+amount < 0 {
			return errors.Join(err, fmt.Errorf("%s cannot pay", account))
		}
		tx.Put(account, []byte(strconv.Itoa(balance+amount)))
		return nil
	}
	for range 2 {
		fmt.Println(kv.Update(ctx, node, func(tx *kv.Tx) error {
			return errors.Join(credit(tx, "bob", 70), credit(tx, "alice", -70))
		}))
	}

	both := sure(node.Transact(ctx, kv.Txn{Then: []kv.Op{{Kind: kv.Get, Key: "alice"}, {Kind: kv.Get, Key: "bob"}}}))
	fmt.Printf("%s and %s\n", both.Results[0].Value, both.Results[1].Value)
	// Output:
	// <nil>
	// alice cannot pay
	// 30 and 70
}

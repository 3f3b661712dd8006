package rpc

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/kringle/kringle/kv"
)

const (
	// TxnPath takes a Txn, and answers with a TxnResult.
	TxnPath = "/v1/txn"
	// FailedHeader gives the index of the compare that did not hold.
	FailedHeader = "Kringle-Failed-Compare"
	// MaxTxnText bounds a Txn as JSON, in which one byte of a value can take six.
	MaxTxnText = 7 * kv.MaxTxnBytes
)

// Txn is a transaction in JSON.
type Txn struct {
	If   []Compare `json:"if,omitempty"`
	Then []TxnOp   `json:"then,omitempty"`
}

// Compare has a key, and one of a version, a value, Absent and Present.
type Compare struct {
	Record
	Absent  bool `json:"absent,omitempty"`
	Present bool `json:"present,omitempty"`
}

// TxnOp is a "get", a "stat", a "put", a "touch" or a "remove".
type TxnOp struct {
	Op string `json:"op"`
	Record
	KeepTTL bool   `json:"keep_ttl,omitempty"`
	Lease   string `json:"lease,omitempty"`
}

// TxnResult has a record for each TxnOp. Only a read that found its key has more than the key.
type TxnResult struct {
	Results []Record `json:"results"`
}

var txnKinds = map[string]kv.Kind{"get": kv.Get, "stat": kv.Stat, "put": kv.Put, "touch": kv.Touch, "remove": kv.Remove}

func (r Record) value() (value []byte, given bool) {
	if r.Value != nil {
		return []byte(*r.Value), true
	}
	return r.ValueBase64, r.ValueBase64 != nil
}

// ReadTxn reads one Txn. It refuses what it does not know, since a misspelt compare would
// turn a guarded write into a blind one.
func ReadTxn(r io.Reader) (kv.Txn, error) {
	var t Txn
	limited := &io.LimitedReader{R: r, N: MaxTxnText}
	text := bufio.NewReader(limited)
	// Windows editors start a file with a byte order mark.
	if first, _, err := text.ReadRune(); err == nil && first != '\ufeff' {
		_ = text.UnreadRune()
	}
	decoder := json.NewDecoder(text)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&t)
	if err == nil && decoder.Decode(new(any)) != io.EOF {
		err = errors.New("more follows the first object")
	}
	switch {
	case limited.N == 0:
		return kv.Txn{}, fmt.Errorf("%w: the transaction is over %d MiB of JSON; split it", kv.ErrTooLarge, MaxTxnText>>20)
	case errors.Is(err, kv.ErrUnavailable):
		return kv.Txn{}, err
	case err != nil:
		return kv.Txn{}, Invalidf(`this is no transaction (%v); give JSON such as `+
			`{"if": [{"key": "a", "version": "7"}], "then": [{"op": "put", "key": "b", "value": "text"}]}`, err)
	}
	return t.parse()
}

func (t Txn) parse() (txn kv.Txn, err error) {
	for i, c := range t.If {
		value, byValue := c.value()
		compare := kv.Compare{Key: c.Entry().Key, Version: c.Version, Value: value}
		conditions := 0
		for condition, given := range map[kv.Condition]bool{
			kv.IfAbsent: c.Absent, kv.IfPresent: c.Present, kv.IfVersion: c.Version != 0, kv.IfValue: byValue,
		} {
			if given {
				compare.If = condition
				conditions++
			}
		}
		if conditions != 1 || c.TTL != 0 || c.Size != nil {
			return txn, Invalidf(`compare %d needs a key and just one of "version", "value", "absent": true and "present": true`, i+1)
		}
		txn.If = append(txn.If, compare)
	}
	for i, o := range t.Then {
		kind, known := txnKinds[strings.ToLower(strings.TrimSpace(o.Op))]
		value, hasValue := o.value()
		switch {
		case !known:
			return txn, Invalidf(`"op" of operation %d is "get", "stat", "put", "touch" or "remove", not %q`, i+1, o.Op)
		case hasValue != (kind == kv.Put):
			return txn, Invalidf(`operation %d: a put needs a "value" or a "value_base64", and no other takes one`, i+1)
		case o.Version != 0 || o.Size != nil:
			return txn, Invalidf(`operation %d takes no "version" or "size"; give a version as a compare, under "if"`, i+1)
		}
		txn.Then = append(txn.Then, kv.Op{Kind: kind, Key: o.Entry().Key, Value: value, TTL: time.Duration(o.TTL), KeepTTL: o.KeepTTL, Lease: o.Lease})
	}
	return txn, nil
}

// TxnResultOf returns the JSON form of a transaction's result.
func TxnResultOf(txn kv.Txn, result kv.TxnResult) TxnResult {
	records := make([]Record, len(result.Results))
	for i, r := range result.Results {
		records[i] = RecordOfKey(txn.Then[i].Key)
		if r.Version != 0 {
			records[i] = RecordOf(kv.Entry{Key: txn.Then[i].Key, Version: r.Version, Size: r.Size, TTL: r.TTL})
		}
		if r.Version != 0 && txn.Then[i].Kind == kv.Get {
			records[i].SetValue(r.Value)
		}
	}
	return TxnResult{records}
}

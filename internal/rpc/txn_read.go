package rpc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/kringle/kringle/kv"
)

const (
	// MaxTxnText bounds a transaction as JSON, in which one byte of a value can take six.
	MaxTxnText  = 7 * kv.MaxTxnBytes
	maxItemText = 7 * kv.MaxInline
)

var (
	errLongTxn  = fmt.Errorf("%w: the transaction is over %d MiB of JSON; split it", kv.ErrTooLarge, MaxTxnText>>20)
	errLongItem = fmt.Errorf("%w: a value in a transaction has at most %d MiB; put it by itself", kv.ErrTooLarge, kv.MaxInline>>20)
	errOverTxn  = fmt.Errorf("%w: a transaction has at most %d compares and operations, with %d MiB of keys and values; split it",
		kv.ErrTooLarge, kv.MaxTxnItems, kv.MaxTxnBytes>>20)
)

// txnReader decodes one compare or operation at a time. So it holds no more than a
// transaction may have, whatever it is sent.
type txnReader struct {
	*json.Decoder
	// whole bounds all of the text, and item that of one compare or operation.
	whole, item io.LimitedReader
	txn         kv.Txn
	size        int
}

// ReadTxn reads one transaction in JSON. It refuses what it does not know, and what is given
// twice, since a compare that is passed over would turn a guarded write into a blind one.
func ReadTxn(body io.Reader) (kv.Txn, error) {
	text := bufio.NewReader(body)
	// Windows editors start a file with a byte order mark.
	if first, _, err := text.ReadRune(); err == nil && first != '\ufeff' {
		_ = text.UnreadRune()
	}
	r := &txnReader{whole: io.LimitedReader{R: text, N: MaxTxnText}}
	r.item = io.LimitedReader{R: &r.whole, N: maxItemText}
	r.Decoder = json.NewDecoder(&r.item)
	switch err := r.read(); {
	case r.whole.N == 0:
		return kv.Txn{}, errLongTxn
	case r.item.N == 0:
		return kv.Txn{}, errLongItem
	case errors.Is(err, kv.ErrUnavailable), errors.Is(err, kv.ErrInvalid), errors.Is(err, kv.ErrTooLarge):
		return kv.Txn{}, err
	case err != nil:
		return kv.Txn{}, Invalidf(`this is no transaction (%v); give JSON such as `+
			`{"if": [{"key": "a", "version": "7"}], "then": [{"op": "put", "key": "b", "value": "text"}]}`, err)
	}
	return r.txn, nil
}

func (r *txnReader) read() error {
	if first, err := r.Token(); first != json.Delim('{') {
		return orSay(err, "it is no object")
	}
	for seen := map[string]bool{}; r.More(); {
		token, err := r.Token()
		field, _ := token.(string)
		field = strings.ToLower(field)
		switch {
		case err != nil:
		case seen[field]:
			err = Invalidf("%q is given twice; make one list of both", field)
		case field == "if":
			err = readList[compare](r, "compare")
		case field == "then":
			err = readList[txnOp](r, "operation")
		default:
			err = fmt.Errorf("unknown field %.40q", field)
		}
		if err != nil {
			return err
		}
		seen[field] = true
	}
	if _, err := r.Token(); err != nil {
		return err
	}
	if _, err := r.Token(); !errors.Is(err, io.EOF) {
		return orSay(err, "more follows the first object")
	}
	return nil
}

func orSay(err error, text string) error {
	if err != nil {
		return err
	}
	return errors.New(text)
}

type txnItem interface {
	addTo(*kv.Txn) (size int, err error)
}

func readList[T txnItem](r *txnReader, what string) error {
	first, err := r.Token()
	if first == nil {
		return err // A null is an empty list.
	}
	if first != json.Delim('[') {
		return fmt.Errorf("the %ss are no list", what)
	}
	var text json.RawMessage
	for number := 1; r.More(); number++ {
		r.item.N = maxItemText
		if err := r.Decode(&text); err != nil {
			return err
		}
		size, err := addItem[T](&r.txn, text)
		if err != nil {
			return Invalidf("%s %d: %w", what, number, err)
		}
		r.size += size
		if r.size > maxPacked || len(r.txn.If)+len(r.txn.Then) > kv.MaxTxnItems {
			return errOverTxn
		}
	}
	_, err = r.Token()
	return err
}

func addItem[T txnItem](txn *kv.Txn, text []byte) (size int, err error) {
	var item T
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&item)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return 0, explainType(wrong)
	}
	if err == nil {
		err = checkExact(text)
	}
	if err != nil {
		return 0, err
	}
	return item.addTo(txn)
}

func explainType(wrong *json.UnmarshalTypeError) error {
	field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
	switch {
	case field == "":
		return errors.New("it is no object")
	case wrong.Type.Kind() == reflect.Bool:
		return fmt.Errorf("%q takes true or false, without quotes", field)
	}
	return fmt.Errorf("%q takes a string, in quotes", field)
}

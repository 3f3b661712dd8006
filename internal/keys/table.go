package keys

import (
	"github.com/kringle/kringle/internal/keys/task"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// InTable returns a Submit for the small records of a table other than the users'.
func InTable(table wire.Table, do task.DoFunc) func(kv.Op, func(kv.Result, error)) {
	return func(op kv.Op, done func(kv.Result, error)) {
		do(wire.Op{Op: op, Table: table}, func(r wire.Result) {
			done(plainResult(&r, failureOf(op.Key, &r)))
		})
	}
}

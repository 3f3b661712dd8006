package rpc

import "github.com/kringle/kringle/guid"

// Meet is the body of POST /v1/meet.
type Meet struct {
	Address string `json:"address"`
}

// Met is the answer to Meet.
type Met struct {
	ID guid.ID `json:"id"`
}

package p2p

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/network"
)

const soleID = "/kringle/sole/1.0.0"

// soleMuxer gives a connection exactly one stream: the connection itself. A
// link needs no more, and yamux would add two goroutines and two copies to the
// path of each message.
type soleMuxer struct{}

func (soleMuxer) NewConn(c net.Conn, _ bool, _ network.PeerScope) (network.MuxedConn, error) {
	return &sole{Conn: c}, nil
}

// sole is both a muxed connection and its stream.
type sole struct {
	net.Conn
	taken, closed atomic.Bool
}

func (s *sole) AcceptStream() (network.MuxedStream, error) {
	if s.taken.Swap(true) {
		return nil, errors.New("a link has only one stream")
	}
	return s, nil
}

func (s *sole) Close() error {
	s.closed.Store(true)
	return s.Conn.Close()
}

func (s *sole) OpenStream(context.Context) (network.MuxedStream, error) { return s.AcceptStream() }
func (s *sole) IsClosed() bool                                          { return s.closed.Load() }
func (s *sole) As(any) bool                                             { return false }
func (s *sole) CloseWithError(network.ConnErrorCode) error              { return s.Close() }
func (s *sole) Reset() error                                            { return s.Close() }
func (s *sole) ResetWithError(network.StreamErrorCode) error            { return s.Close() }
func (s *sole) CloseRead() error                                        { return errors.ErrUnsupported }
func (s *sole) CloseWrite() error                                       { return errors.ErrUnsupported }

package redis

import (
	"cmp"
	"errors"
	"net"
	"time"

	"github.com/kringle/kringle/internal/budget"
)

const maxRefusing = 16

// logDrop counts and logs a connection that was refused or ended at a limit.
func (s *Server) logDrop(socket net.Conn, reason string) {
	total := s.dropped.Add(1)
	if s.dropLog.Allow() {
		// This may be the peer's event loop, which must not wait for a log.
		go s.cfg.Logger.Warn("closed a Redis client", "client", socket.RemoteAddr().String(), "why", reason, "total", total)
	}
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		switch {
		case err == nil:
			s.admit(socket)
		case s.closing.Load() || errors.Is(err, net.ErrClosed):
			return
		default:
			// Most often the process is out of files, which passes.
			s.cfg.Logger.Warn("cannot accept a Redis client", "error", err)
			time.Sleep(time.Second)
		}
	}
}

func (s *Server) admit(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		socket.Close()
		return
	}
	granted := len(s.conns) < s.cfg.MaxClients && budget.Redis.Take()
	if !granted {
		if !s.makeRoom() {
			s.logDrop(socket, "the peer has too many clients; close some, or raise ulimit -n")
			s.refuse(socket)
			return
		}
		budget.Redis.Add(1) // It takes the victim's descriptor.
	}
	s.lastID++
	c := newConn(s, socket, s.lastID)
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		budget.Redis.Release()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
}

// refuse tells a client why, unless too many are being told: each holds a descriptor.
func (s *Server) refuse(socket net.Conn) {
	if s.refusing.Load() >= maxRefusing {
		socket.Close()
		return
	}
	s.refusing.Add(1)
	s.running.Go(func() {
		defer s.refusing.Add(-1)
		defer socket.Close()
		_ = socket.SetDeadline(time.Now().Add(linger))
		_, _ = socket.Write([]byte("-ERR max number of clients reached\r\n"))
	})
}

// makeRoom drops the oldest stranger or else the client that has been idle the
// longest, so that neither can keep a working client out.
func (s *Server) makeRoom() bool {
	var stranger, idler *conn
	idleSince := time.Now().Add(-2 * s.cfg.Patience).UnixNano()
	for c := range s.conns {
		if !c.member.Load() {
			if stranger == nil || c.id < stranger.id {
				stranger = c
			}
		} else if at := c.answered.Load(); at < idleSince && c.holding() == 0 && !c.listening.Load() {
			idler, idleSince = c, at
		}
	}
	victim := cmp.Or(stranger, idler)
	if victim == nil {
		return false
	}
	victim.drop("the peer has too many clients, and this one was idle or had not shown the token")
	delete(s.conns, victim)
	return true
}

// shed drops the clients that hold the most memory until the rest fit. To make
// everyone wait instead would let one client that reads nothing starve all.
func (s *Server) shed() {
	if s.held.Load() <= s.cfg.MaxMemory {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.held.Load() > s.cfg.MaxMemory {
		var victim *conn
		most := 0
		for c := range s.conns {
			if held := c.holding(); held > most {
				victim, most = c, held
			}
		}
		if victim == nil {
			return
		}
		victim.drop("it held the most memory when all clients had too much; pipeline fewer large values")
	}
}

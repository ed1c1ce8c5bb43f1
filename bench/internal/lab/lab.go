package lab

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// Lab runs experiments, and owns the servers that they share. The caller must Close it.
type Lab struct {
	Rounds     int            // overrides each experiment's own, unless 0
	Length     time.Duration  // likewise
	Cases      *regexp.Regexp // the cases to run
	Contenders *regexp.Regexp // the contenders to run
	Progress   io.Writer
	Verbose    bool // print the figures of every round

	mu      sync.Mutex // Close may come from a signal
	servers map[server.Kind]*server.Server
	closed  atomic.Bool
}

var errClosed = errors.New("interrupted")

// Contenders with no limit open a connection for each of 1,000 callers, and must be neither refused nor kept in the backlog.
var mysqlSettings = map[string]string{"max_connections": "4000", "back_log": "4000", "thread_cache_size": "1000"}

// Run runs e on a fresh database of a server, or with no server if kind is empty.
func (l *Lab) Run(e *Experiment, kind server.Kind) (*result.Result, error) {
	run := &Run{lab: l, experiment: e}
	if e.Length > 0 {
		run.length = cmp.Or(l.Length, e.Length)
	}
	run.result = &result.Result{
		Experiment:   e.Name,
		Date:         time.Now().UTC().Format(time.DateOnly),
		System:       result.ThisSystem(),
		Rounds:       cmp.Or(l.Rounds, e.Rounds),
		RoundSeconds: run.length.Seconds(),
	}
	if kind != "" {
		s, err := l.server(kind)
		if err != nil {
			return nil, err
		}
		if run.Database, err = s.CreateDatabase(); err != nil {
			return nil, err
		}
		run.result.Server, run.result.ServerVersion = string(kind), s.Version()
	}
	err := e.Run(run)
	if l.closed.Load() {
		return nil, errClosed // its server went away under it
	}
	return run.result, err
}

func (l *Lab) server(kind server.Kind) (*server.Server, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed.Load() {
		return nil, errClosed
	}
	if s := l.servers[kind]; s != nil {
		return s, nil
	}
	var opts server.Options
	if kind != server.Postgres {
		opts.Settings = mysqlSettings
	}
	s, err := server.Start(kind, opts)
	if err != nil {
		return nil, err
	}
	if l.servers == nil {
		l.servers = map[server.Kind]*server.Server{}
	}
	l.servers[kind] = s
	return s, nil
}

// Close stops the servers and deletes their data.
func (l *Lab) Close() error {
	l.closed.Store(true)
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	for _, s := range l.servers {
		err = errors.Join(err, s.Close())
	}
	clear(l.servers)
	return err
}

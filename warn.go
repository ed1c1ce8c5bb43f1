package sqlpool

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

const warnEvery = 10 * time.Second

// warner writes the pool's warnings. It calls the user's logger, so never use it under the pool's mutex.
type warner struct {
	logger *slog.Logger
	name   string

	mu   sync.Mutex
	seen map[string]*warning // by message; messages are constants, so this stays small
}

type warning struct {
	loggedAt   time.Time
	suppressed int
}

// warn logs message unless it did so lately. The next entry says how many were left out.
func (w *warner) warn(message string, attrs ...slog.Attr) { w.log(warnEvery, message, attrs) }

// warnOnce logs message the first time only.
func (w *warner) warnOnce(message string, attrs ...slog.Attr) { w.log(never, message, attrs) }

func (w *warner) log(every time.Duration, message string, attrs []slog.Attr) {
	suppressed, due := w.admit(every, message)
	if !due {
		return
	}
	if suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", suppressed))
	}
	w.write(message, attrs...)
}

// write logs message every time.
func (w *warner) write(message string, attrs ...slog.Attr) {
	if w.name != "" {
		attrs = append(attrs, slog.String("pool", w.name))
	}
	cmp.Or(w.logger, slog.Default()).LogAttrs(context.Background(), slog.LevelWarn, "sqlpool: "+message, attrs...)
}

func (w *warner) admit(every time.Duration, message string) (suppressed int, due bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := w.seen[message]; last != nil {
		if time.Since(last.loggedAt) < every {
			last.suppressed++
			return 0, false
		}
		suppressed = last.suppressed
	}
	if w.seen == nil {
		w.seen = make(map[string]*warning)
	}
	w.seen[message] = &warning{loggedAt: time.Now()}
	return suppressed, true
}

func errorAttr(err error) slog.Attr { return slog.Any("error", err) }

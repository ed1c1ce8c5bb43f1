// Package callsite reads from the call stack what the driver interface does not tell: who is calling.
package callsite

import (
	"runtime"
	"strings"
)

// Origin is the part of database/sql that a driver call came from.
type Origin uint8

// The origins.
const (
	Unknown  Origin = iota // none of the others, which includes database/sql's opener goroutine
	Checkout               // a caller that needs a connection now
	DB                     // Exec, Query, Prepare, Begin or Ping straight on a DB
	Lease                  // a call on a Conn or a Tx
	Rebind                 // a DB's Stmt, prepared again for another connection
)

const (
	sqlPackage = "database/sql."

	// Unwinding is paid by the frame. The answer lies within the first batch unless a wrapper stands in between.
	batchFrames = 4
	maxFrames   = 48
)

// Find returns the origin of the driver call in progress. The nearest skip frames above its caller are passed over.
func Find(skip int) Origin {
	var batch [batchFrames]uintptr
	for depth := skip; depth < maxFrames; depth += batchFrames {
		n := runtime.Callers(3+depth, batch[:])
		for _, pc := range batch[:n] {
			if origin := originOf(runtime.FuncForPC(pc - 1).Name()); origin != Unknown {
				return origin
			}
		}
		if n < batchFrames {
			break
		}
	}
	return Unknown
}

func originOf(function string) Origin {
	method, ok := strings.CutPrefix(function, sqlPackage)
	switch {
	case !ok:
		return Unknown
	case method == "(*DB).conn":
		return Checkout
	case method == "(*DB).exec", method == "(*DB).query", method == "(*DB).prepare",
		method == "(*DB).begin", method == "(*DB).PingContext":
		return DB
	case method == "(*Stmt).prepareOnConnLocked":
		return Rebind
	case strings.HasPrefix(method, "(*Conn)."), strings.HasPrefix(method, "(*Tx)."):
		return Lease
	}
	return Unknown
}

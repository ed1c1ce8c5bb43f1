package faults

import (
	"fmt"
	"sync"
	"testing"

	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// faults are the rows of docs/faults.md. Each records what it measures, and then holds sqlpool to its promise.
var faults = []struct {
	name string
	run  func(*scene)
}{
	{"lifetimes end together", lifetimesEndTogether},
	{"idle connections forgotten", idleConnectionsForgotten},
	{"link silent during a query", linkSilentDuringQuery},
	{"answer to a write lost", answerToWriteLost},
	{"session ended during a write", sessionEndedDuringWrite},
	{"server times out idle sessions", serverTimesOutIdleSessions},
	{"server kills idle sessions", serverKillsIdleSessions},
	{"server restarts", serverRestarts},
	{"primary moves", primaryMoves},
	{"blocked updates abandoned", blockedUpdatesAbandoned},
	{"server full", serverFull},
	{"password rotated", passwordRotated},
}

func TestFaults(t *testing.T) {
	t.Parallel()
	sides := []string{withPool}
	var results sync.Map
	if *compare {
		sides = append(sides, withoutPool)
		t.Cleanup(func() { printResults(&results, sides) })
	}
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			onTargets(t, server.Targets, func(outer *scene) {
				for _, side := range sides {
					outer.step(side, func(s *scene) {
						s.plain = side == withoutPool
						defer func() { results.Store(resultKey{fault.name, s.target.Name, side}, s.result) }()
						fault.run(s)
					})
				}
			})
		})
	}
}

const (
	withPool    = "sqlpool"
	withoutPool = "database/sql"
)

type resultKey struct{ fault, target, side string }

func printResults(results *sync.Map, sides []string) {
	for _, fault := range faults {
		fmt.Printf("\n%s\n", fault.name)
		for _, side := range sides {
			for _, target := range server.Targets {
				if result, ok := results.Load(resultKey{fault.name, target.Name, side}); ok {
					fmt.Printf("  %-12s  %-7s  %s\n", side, target.Name, result)
				}
			}
		}
	}
}

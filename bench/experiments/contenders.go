// Package experiments holds the benchmark's experiments, one a file. Each registers itself with [lab.Register].
package experiments

import "github.com/sqlpool/sqlpool/bench/internal/lab"

// sqlpool is blue, database/sql is warm, other pools are green, and yardsticks are grey.
var (
	ours         = lab.NewContender("sqlpool", 0x0b62c4, lab.Ours)
	oursGeneric  = lab.NewContender("sqlpool, generic dialect", 0x6db3f2, lab.Ours)
	oursTimeout  = lab.NewContender("sqlpool, AcquireTimeout", 0x6db3f2, lab.Ours)
	tuned        = lab.NewContender("database/sql, tuned", 0xe8710a, lab.Peer)
	defaults     = lab.NewContender("database/sql, defaults", 0xb3261e, lab.Peer)
	interpolated = lab.NewContender("tuned + interpolateParams", 0xf2b134, lab.Peer)
	handPrepared = lab.NewContender("tuned + prepared Stmt", 0xa9744f, lab.Peer)
	pgxPool      = lab.NewContender("pgxpool", 0x1b8a6b, lab.Peer)
	puddlePool   = lab.NewContender("puddle", 0x5fb878, lab.Peer)
	noPool       = lab.NewContender("no pool", 0x8e5ea2, lab.Peer)
	perRequest   = lab.NewContender("a connection per request", 0xc9a3d8, lab.Peer)
	limit        = lab.NewContender("limit: no sharing", 0xa6a6a6, lab.Yardstick)
)

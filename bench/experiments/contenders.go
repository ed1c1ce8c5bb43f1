// Package experiments holds the benchmark's experiments, one a file. Each registers itself with [lab.Register].
package experiments

import "github.com/sqlpool/sqlpool/bench/internal/lab"

// sqlpool is blue, database/sql is warm, other pools are green, and yardsticks are grey.
var (
	ours        = lab.NewContender("sqlpool", 0x0b62c4, lab.Ours)
	oursGeneric = lab.NewContender("sqlpool, generic dialect", 0x6db3f2, lab.Ours)
	oursTimeout = lab.NewContender("sqlpool, AcquireTimeout", 0x6db3f2, lab.Ours)
	tuned       = lab.NewContender("database/sql, tuned", 0xe8710a, lab.Peer)
	defaults    = lab.NewContender("database/sql, defaults", 0xb3261e, lab.Peer)
	limit       = lab.NewContender("limit: no sharing", 0xa6a6a6, lab.Yardstick)
)

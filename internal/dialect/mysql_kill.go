package dialect

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sqlpool/sqlpool/internal/drivercall"
)

// ErrNoProof means that a session was left running, because it could not be told from someone else's.
var ErrNoProof = errors.New("no proof that the session is ours")

// mysqlThread names one session of one run of one server. Its id alone does not: every server counts from 1 at each start.
// The proof leaves nothing on the session, unlike a named lock, which proxies and clusters treat specially.
type mysqlThread struct {
	server  string // host, port, data directory, uuid and the second at which it started
	id      uint64
	account string
	client  string // the address that the server sees, with the port if it is TCP
}

// UUID_SHORT holds the server's start time above its low 24 bits. MariaDB skips the comment, and has no uuid.
const mysqlThreadFacts = "CONNECTION_ID(), HEX(CONCAT_WS(0x00, @@hostname, @@port, @@datadir /*!50700 , @@server_uuid */)), " +
	"UUID_SHORT() >> 24 & 0xFFFFFFFF, UNIX_TIMESTAMP(SYSDATE()), " +
	"(SELECT " + mysqlClient + " FROM information_schema.PROCESSLIST WHERE ID = CONNECTION_ID() LIMIT 1)"

const mysqlClient = "CONCAT(HEX(USER), '@', HOST)"

func parseMySQLThread(row []driver.Value) *mysqlThread {
	if len(row) != 5 {
		return nil
	}
	id, err := strconv.ParseUint(cell(row[0]), 10, 64)
	account, client, listed := strings.Cut(cell(row[4]), "@")
	startedAt, now := cell(row[2]), cell(row[3])
	// With no port to go by, a restart within the second in which the server started would pass for the same run.
	if err != nil || !listed || !strings.Contains(client, ":") && startedAt == now {
		return nil
	}
	return &mysqlThread{server: cell(row[1]) + "/" + startedAt, id: id, account: account, client: client}
}

const (
	mysqlNoSuchThread = 1094

	firstKillPoll = time.Millisecond
	lastKillPoll  = 50 * time.Millisecond
)

func killMySQL(ctx context.Context, conn driver.Conn, here, target *Server, patience time.Duration) (bool, error) {
	thread := target.session
	// Under another account the thread would be out of sight, and would seem to have ended.
	if thread == nil || here.session == nil || here.session.server != thread.server || here.session.account != thread.account {
		return false, ErrNoProof
	}
	if running, err := thread.isRunning(ctx, conn); !running {
		return false, err
	}
	switch err := drivercall.Run(ctx, conn, fmt.Sprintf("KILL CONNECTION %d", thread.id)); {
	case refusalNumber(err) == mysqlNoSuchThread:
		return false, nil
	case err != nil:
		return false, err
	}

	// KILL only sets a flag. Until the thread has rolled back and gone, it is still load on the server.
	deadline := time.Now().Add(patience)
	for pause := firstKillPoll; ; pause = min(2*pause, lastKillPoll) {
		if running, err := thread.isRunning(ctx, conn); !running || time.Until(deadline) < pause {
			return true, err
		}
		time.Sleep(pause)
	}
}

// isRunning reports whether the server lists the thread. It fails if the id is someone else's.
func (t *mysqlThread) isRunning(ctx context.Context, conn driver.Conn) (bool, error) {
	rows, err := drivercall.ReadAll(ctx, conn,
		fmt.Sprintf("SELECT %s FROM information_schema.PROCESSLIST WHERE ID = %d LIMIT 1", mysqlClient, t.id))
	switch {
	case err != nil || len(rows) == 0:
		return false, err
	case firstCell(rows) != t.account+"@"+t.client:
		return false, ErrNoProof
	}
	return true, nil
}

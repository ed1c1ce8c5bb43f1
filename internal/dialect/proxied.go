package dialect

import (
	"context"
	"database/sql/driver"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// BehindTransactionPooler returns d without all that takes one connection for one session on the server.
func (d *Dialect) BehindTransactionPooler() *Dialect {
	if !d.Replaceable {
		return d
	}
	proxied := *d
	proxied.Kill, proxied.Survey, proxied.Reuse = nil, nil, nil
	proxied.NewSession = func(conn driver.Conn) Session { return &proxiedSession{genericSession{ledger{conn: conn}}} }
	return &proxied
}

// proxiedSession ends transactions and restores nothing, since only inside a transaction is it sure of its server session.
type proxiedSession struct{ genericSession }

func (s *proxiedSession) Ended(err error) { s.ledger.Ended(err) }

func (s *proxiedSession) Restore(ctx context.Context) error {
	if s.mustRollBack() {
		if err := drivercall.Run(ctx, s.conn, "ROLLBACK"); err != nil {
			return err
		}
	}
	return s.finish(sqlscan.XA | sqlscan.AutocommitOff | sqlscan.TableLock)
}

// Package sqlpool is a connection pool that drops in under database/sql.
//
// Change the line that opens the database, and keep the rest:
//
//	pool, err := sqlpool.Open("mysql", dsn, sqlpool.Config{})
//	if err != nil {
//		return err
//	}
//	defer pool.Close()
//	db := pool.DB() // an ordinary *sql.DB
//
// [New] takes a connector, [Wrap] an existing DB, and [Register] serves code that calls sql.Open itself.
// Limits go in [Config], not on the DB:
//
//	pool, err := sqlpool.New(connector, sqlpool.Config{MaxOpen: 50, MinIdle: 5, AcquireTimeout: 2 * time.Second})
//
// For several statements on one connection, use [Pool.Do], or [Pool.Acquire] and [Conn.Release].
//
// What may surprise you:
//   - Nothing is dialled until first use, unless MinIdle is set. [Pool.Warm] waits for those connections.
//   - There is a limit by default, 25 connections, and a wait for one ends after 30 s with [ErrAcquireTimeout].
//   - The DB's own Stats count handles. [Pool.Stats] counts connections.
//   - Inside sql.Conn.Raw, [DriverConn] gives the driver's own connection.
package sqlpool

package drivercall_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

var errServer = errors.New("the server said no")

func errOf[T any](_ T, err error) error { return err }

func connect(t *testing.T, opts fakedb.Options) (*fakedb.DB, driver.Conn) {
	fake := fakedb.New(opts)
	conn, err := fake.Connect(t.Context())
	require.NoError(t, err)
	return fake, conn
}

// plainConn runs unprepared calls without a context.
type plainConn struct {
	driver.Conn
	got []driver.Value
}

func (c *plainConn) Exec(_ string, args []driver.Value) (driver.Result, error) {
	c.got = append(c.got, args...)
	return nil, errServer
}

func (c *plainConn) Query(query string, args []driver.Value) (driver.Rows, error) {
	return nil, errOf(c.Exec(query, args))
}

func TestCallsWithoutAContextTakeNoNamesAndNoEndedContext(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	conn := &plainConn{}
	require.True(t, drivercall.CanExec(conn) && drivercall.CanQuery(conn))
	for _, call := range []func(context.Context, driver.NamedValue) error{
		func(ctx context.Context, arg driver.NamedValue) error {
			return errOf(drivercall.Exec(ctx, conn, "x", []driver.NamedValue{arg}))
		},
		func(ctx context.Context, arg driver.NamedValue) error {
			return errOf(drivercall.Query(ctx, conn, "x", []driver.NamedValue{arg}))
		},
	} {
		require.Same(t, errServer, call(t.Context(), driver.NamedValue{Value: "sent"}))
		require.ErrorContains(t, call(t.Context(), driver.NamedValue{Name: "n"}), "Named Parameters")
		require.Same(t, context.Canceled, call(ended, driver.NamedValue{}))
	}
	require.Equal(t, []driver.Value{"sent", "sent"}, conn.got)
}

func TestWhatAnOldDriverMadeForAnEndedContextIsUndone(t *testing.T) {
	fake, conn := connect(t, fakedb.Oldest())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.Same(t, context.Canceled, errOf(drivercall.Prepare(ended, conn, "x")))
	require.Same(t, context.Canceled, errOf(drivercall.Begin(ended, conn, driver.TxOptions{})))
	require.Equal(t, []string{"prepare x", "close statement x", "begin", "rollback"}, fake.Conn(1).Log())
}

func TestThePoolsOwnStatementsRunOnAnyDriverAndLeaveNothingOpen(t *testing.T) {
	for name, opts := range map[string]fakedb.Options{"modern": {}, "oldest": fakedb.Oldest()} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			fake, conn := connect(t, opts)
			buffer := []byte("one")
			fake.Answer("x", fakedb.Column("c", buffer, int64(2)))
			require.NoError(t, drivercall.Run(ctx, conn, "x"))
			table, err := drivercall.ReadAll(ctx, conn, "x")
			require.NoError(t, err)
			clear(buffer)
			require.Equal(t, [][]driver.Value{{[]byte("one")}, {int64(2)}}, table)
			require.Equal(t, opts.Legacy, fake.Counts().Prepares > 0)

			for _, op := range []fakedb.Op{fakedb.Exec, fakedb.Query, fakedb.Next} {
				fake.Once(op, fakedb.Fail(errServer))
			}
			require.ErrorIs(t, drivercall.Run(ctx, conn, "x"), errServer)
			require.ErrorIs(t, errOf(drivercall.ReadAll(ctx, conn, "x")), errServer)
			require.ErrorIs(t, errOf(drivercall.ReadAll(ctx, conn, "x")), errServer)
			require.Equal(t, 2, fake.Count(fakedb.RowsClose))
			require.Zero(t, fake.Counts().OpenStmts)
		})
	}
}

// convertingStmt has both of the converters that a statement can have, and keeps the arguments that it gets.
// It is its own connection and connector.
type convertingStmt struct {
	driver.Conn
	driver.Connector
	inputs int
	got    []driver.Value
}

func (s *convertingStmt) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (s *convertingStmt) Prepare(string) (driver.Stmt, error)          { return s, nil }
func (s *convertingStmt) Close() error                                 { return nil }
func (s *convertingStmt) NumInput() int                                { return s.inputs }
func (s *convertingStmt) Query([]driver.Value) (driver.Rows, error)    { return nil, errServer }

func (s *convertingStmt) Exec(args []driver.Value) (driver.Result, error) {
	s.got = append(s.got, args...)
	return driver.ResultNoRows, nil
}

func (s *convertingStmt) CheckNamedValue(arg *driver.NamedValue) error {
	switch arg.Value {
	case "option":
		return driver.ErrRemoveArgument
	case uint8(7):
		return nil
	}
	return driver.ErrSkip
}

func (s *convertingStmt) ColumnConverter(index int) driver.ValueConverter {
	return []driver.ValueConverter{driver.Bool, unchanged{}}[index%2]
}

type unchanged struct{}

func (unchanged) ConvertValue(v any) (driver.Value, error) { return v, nil }

func TestArgumentsAreConvertedAsDatabaseSQLConvertsThem(t *testing.T) {
	for _, inputs := range []int{-1, 2} {
		for _, args := range [][]any{
			{1, "a"}, {"option", 0, uint8(7)}, {"maybe", "a"}, {1, struct{}{}}, {1}, {1, "a", 0},
			{sql.NullInt64{Int64: 1, Valid: true}, (*sql.NullString)(nil)},
		} {
			stmt := &convertingStmt{inputs: inputs}
			db := sql.OpenDB(stmt)
			_, want := db.Exec("x", args...)
			require.NoError(t, db.Close())

			var named []driver.NamedValue
			for _, arg := range args {
				named = append(named, driver.NamedValue{Value: arg})
			}
			named, err := drivercall.ConvertArgs(stmt, stmt, named)
			var got []driver.Value
			for i, arg := range named {
				require.Equal(t, i+1, arg.Ordinal)
				got = append(got, arg.Value)
			}
			require.Equal(t, fmt.Sprint(want), fmt.Sprint(err), "%d inputs, %v", inputs, args)
			require.Equal(t, stmt.got, got, "%d inputs, %v", inputs, args)
		}
	}
}

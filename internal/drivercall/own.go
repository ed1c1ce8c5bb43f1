package drivercall

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"io"
)

// Run executes one of the pool's own statements. It takes no arguments, so that no driver prepares it.
func Run(ctx context.Context, conn driver.Conn, query string) error {
	_, err := Exec(ctx, conn, query, nil)
	if !errors.Is(err, driver.ErrSkip) {
		return err
	}
	stmt, err := Prepare(ctx, conn, query)
	if err != nil {
		return err
	}
	_, err = StmtExec(ctx, stmt, nil)
	return errors.Join(err, stmt.Close())
}

// ReadAll runs one of the pool's own queries and returns its rows, which share no memory with the driver.
func ReadAll(ctx context.Context, conn driver.Conn, query string) ([][]driver.Value, error) {
	rows, err := Query(ctx, conn, query, nil)
	if errors.Is(err, driver.ErrSkip) {
		var stmt driver.Stmt
		if stmt, err = Prepare(ctx, conn, query); err != nil {
			return nil, err
		}
		defer stmt.Close() //nolint:errcheck // the rows have been read by then
		rows, err = StmtQuery(ctx, stmt, nil)
	}
	if err != nil {
		return nil, err
	}
	var table [][]driver.Value
	for {
		row := make([]driver.Value, len(rows.Columns()))
		switch err := rows.Next(row); {
		case errors.Is(err, io.EOF):
			return table, rows.Close()
		case err != nil:
			return nil, errors.Join(err, rows.Close())
		}
		for i, value := range row {
			if b, ok := value.([]byte); ok {
				row[i] = bytes.Clone(b)
			}
		}
		table = append(table, row)
	}
}

package main

import (
	"context"
	"database/sql"
	"errors"
)

var errNoOrder = errors.New("no such order")

// store is plain database/sql code: nothing in it knows about the pool.
type store struct{ db *sql.DB }

func (s store) createTables(ctx context.Context) error {
	for _, table := range []string{
		`example_orders (id CHAR(26) PRIMARY KEY, customer VARCHAR(100) NOT NULL)`,
		`example_order_lines (order_id CHAR(26), line INTEGER, item VARCHAR(100) NOT NULL, quantity INTEGER NOT NULL,
			PRIMARY KEY (order_id, line))`,
	} {
		if _, err := s.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+table); err != nil {
			return err
		}
	}
	return nil
}

// add stores all of an order or none of it.
func (s store) add(ctx context.Context, o order) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit

	if _, err := tx.ExecContext(ctx, "INSERT INTO example_orders (id, customer) VALUES (?, ?)", o.ID, o.Customer); err != nil {
		return err
	}
	for i, l := range o.Lines {
		const insert = "INSERT INTO example_order_lines (order_id, line, item, quantity) VALUES (?, ?, ?, ?)"
		if _, err := tx.ExecContext(ctx, insert, o.ID, i, l.Item, l.Quantity); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (s store) find(ctx context.Context, id string) (o order, err error) {
	rows, err := s.db.QueryContext(ctx, `SELECT id, customer, item, quantity
		FROM example_orders JOIN example_order_lines ON order_id = id WHERE id = ? ORDER BY line`, id)
	if err != nil {
		return o, err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for rows.Next() {
		var l line
		if err := rows.Scan(&o.ID, &o.Customer, &l.Item, &l.Quantity); err != nil {
			return o, err
		}
		o.Lines = append(o.Lines, l)
	}
	if rows.Err() == nil && o.Lines == nil {
		return o, errNoOrder
	}
	return o, rows.Err()
}

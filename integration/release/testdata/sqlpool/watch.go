package main

import "github.com/sqlpool/sqlpool"

func watch(pool *sqlpool.Pool) func() int {
	return func() int { return pool.Stats().OpenConnections }
}

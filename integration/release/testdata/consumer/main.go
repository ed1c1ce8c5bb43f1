// Command consumer is a user's program. Each module under test adds a file with its own watch.
package main

import (
	"fmt"
	"log"

	"github.com/sqlpool/sqlpool"
	_ "modernc.org/sqlite"
)

func main() {
	pool, err := sqlpool.Open("sqlite", ":memory:", sqlpool.Config{})
	check(err)
	connections := watch(pool)
	var answer int
	check(pool.DB().QueryRow("SELECT ? + 1", 41).Scan(&answer))
	fmt.Printf("answer %d, connections %d\n", answer, connections())
	check(pool.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

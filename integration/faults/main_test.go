// Package faults breaks networks and real servers under a pool, and checks what its callers see.
package faults

import (
	"flag"
	"log"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

var compare = flag.Bool("compare", false, "also run each fault with plain database/sql, and print what was measured")

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run than there are cores. The command line still has the last word.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	if err := mysql.SetLogger(&mysql.NopLogger{}); err != nil {
		log.Fatal(err)
	}
	server.Main(m)
}

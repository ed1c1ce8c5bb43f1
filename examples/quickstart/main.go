// Quickstart moves money between accounts from many goroutines over a few connections, checks every balance,
// and prints what the pool did.
//
//	go run ./examples/quickstart
//	go run ./examples/quickstart -dsn 'user:password@tcp(host:3306)/database'
//
// It uses a temporary SQLite file, or on MySQL a table of its own, and removes either when it ends.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "modernc.org/sqlite"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/examples/internal/address"
)

const (
	goroutines  = 100
	connections = 4
)

func main() {
	log.SetFlags(0)
	dsn := flag.String("dsn", "", "run on MySQL: user:password@tcp(host:3306)/database")
	transfers := flag.Int("transfers", 2000, "how many transactions to run")
	flag.Parse()
	if flag.NArg() > 0 || *transfers < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*dsn, *transfers); err != nil {
		log.Fatal("quickstart: ", err)
	}
}

func run(dsn string, transfers int) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	driver, where := "mysql", ""
	if dsn == "" {
		var dir string
		if dir, err = os.MkdirTemp("", "quickstart"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		driver, dsn, where = "sqlite", address.SQLite(filepath.Join(dir, "bank.db")), "embedded SQLite"
	} else if where, err = address.MySQL(dsn); err != nil {
		return err
	}

	// This takes the place of sql.Open. The bank sees only a *sql.DB.
	pool, err := sqlpool.Open(driver, dsn, sqlpool.Config{MaxOpen: connections})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Close()) }()

	fmt.Printf("%d goroutines share %d connections to %s.\n", goroutines, connections, where)
	took, err := runBank(ctx, pool.DB(), transfers)
	if err != nil {
		return err
	}
	fmt.Printf("%d transfers took %v. All %d balances are right, and they still total %d.\n\n",
		transfers, took.Round(time.Millisecond), accounts, accounts*openingBalance)
	fmt.Print(summary(pool.Stats()))
	return nil
}

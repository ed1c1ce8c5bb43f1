// Service is a small order service on a pool, with Prometheus metrics, the status page and a graceful stop.
//
//	go run ./examples/service
//	curl localhost:8080/orders -d '{"customer": "c-17", "lines": [{"item": "tea", "quantity": 2}]}'
//	curl localhost:8080/orders/THE_ID
//	curl localhost:8081/metrics
//
// The status page is at http://localhost:8081/debug/sqlpool. Orders are kept in a SQLite file, or with -dsn in the
// MySQL tables example_orders and example_order_lines, which the service makes and leaves in place.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	_ "modernc.org/sqlite"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/examples/internal/address"
	"github.com/sqlpool/sqlpool/sqlpoolhttp"
	"github.com/sqlpool/sqlpool/sqlpoolprom"
)

const (
	requestTimeout = 10 * time.Second
	stopTimeout    = 25 * time.Second // time to read a request and serve it
)

var (
	apiAddr   = flag.String("addr", "127.0.0.1:8080", "where to take orders")
	adminAddr = flag.String("admin", "127.0.0.1:8081", "where to serve metrics and the status page; keep it private")
	dsn       = flag.String("dsn", "", "keep orders in MySQL: user:password@tcp(host:3306)/database")
	file      = flag.String("sqlite", filepath.Join(os.TempDir(), "example-orders.db"), "without -dsn, keep orders in this file")
)

func main() {
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
	log.Print("stopped")
}

func run() (err error) {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()

	pool, err := openPool()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Close()) }()
	orders := store{pool.DB()}
	if err := orders.createTables(ctx); err != nil {
		return err
	}

	prometheus.MustRegister(sqlpoolprom.NewCollector(pool, "orders"))
	admin := http.NewServeMux()
	admin.Handle("/metrics", promhttp.Handler())
	admin.Handle("/debug/sqlpool", sqlpoolhttp.Handler(pool))

	failed := make(chan error, 2)
	serve("admin", *adminAddr, admin, failed) // until the very end, so that a slow stop can be watched
	api := serve("orders", *apiAddr, newAPI(orders), failed)
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	restoreSignals() // a second signal ends the program at once
	log.Print("stopping")
	deadline, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	// The server goes first: the requests it has accepted may still need connections.
	return errors.Join(err, api.Shutdown(deadline), pool.Shutdown(deadline))
}

func openPool() (*sqlpool.Pool, error) {
	cfg := sqlpool.Config{
		Name:           "orders",
		MaxOpen:        10,
		MaxWaiters:     500,
		AcquireTimeout: 5 * time.Second,
		LeakAfter:      2 * requestTimeout,
	}
	if *dsn == "" {
		log.Print("keeping orders in ", *file)
		cfg.MaxOpen = 4 // SQLite has one writer at a time
		return sqlpool.Open("sqlite", address.SQLite(*file), cfg)
	}
	where, err := address.MySQL(*dsn)
	if err != nil {
		return nil, err
	}
	log.Print("keeping orders in ", where)
	return sqlpool.Open("mysql", *dsn, cfg)
}

// serve runs a server in the background, and sends failed the reason why it ended.
func serve(name, addr string, handler http.Handler, failed chan<- error) *http.Server {
	server := &http.Server{Handler: handler, ReadTimeout: requestTimeout}
	go func() {
		listener, err := net.Listen("tcp", addr)
		if err == nil {
			log.Printf("%s on http://%s", name, listener.Addr())
			err = server.Serve(listener)
		}
		failed <- fmt.Errorf("%s: %w", name, err)
	}()
	return server
}

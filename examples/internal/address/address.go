// Package address says where the examples connect, without giving away a password.
package address

import (
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// MySQL checks a data source name and returns the part of it that is safe to print.
func MySQL(dsn string) (string, error) {
	cfg, err := mysql.ParseDSN(dsn)
	// The driver's errors quote what it took for the network, which in a mistyped name is often the password.
	if err != nil || !slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, cfg.Net) || cfg.DBName == "" {
		return "", errors.New("-dsn must look like user:password@tcp(host:3306)/database")
	}
	return fmt.Sprintf("MySQL at %s, database %s", cfg.Addr, cfg.DBName), nil
}

// SQLite returns the data source name for a file that several connections write to. Each transaction takes the
// write lock as it begins, and waits its turn for it.
func SQLite(path string) string {
	return "file:" + url.PathEscape(path) + "?_journal_mode=WAL&_txlock=immediate&_busy_timeout=30000"
}

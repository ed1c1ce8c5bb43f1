package proxy

import (
	"fmt"
	"maps"
	"net"
	"strconv"
	"testing"

	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// PgBouncer starts one in transaction mode until the test ends, and returns its address. It lets [server.User] into
// every database of backend. settings add to its configuration, as "default_pool_size": "2" does.
func PgBouncer(t testing.TB, backend *server.Server, settings map[string]string) string {
	t.Helper()
	backendHost, backendPort, err := net.SplitHostPort(backend.Addr())
	check(t, err)
	return start(t, func(port int) map[string]string {
		all := map[string]string{
			"listen_addr":        host,
			"listen_port":        strconv.Itoa(port),
			"unix_socket_dir":    "",
			"auth_type":          "md5", // SCRAM would keep its one thread busy with logins
			"auth_file":          "users.txt",
			"pool_mode":          "transaction",
			"max_client_conn":    "500",
			"log_connections":    "0",
			"log_disconnections": "0",
		}
		maps.Copy(all, settings)
		config := fmt.Sprintf("[databases]\n* = host=%s port=%s\n[pgbouncer]\n", backendHost, backendPort)
		for name, value := range all {
			config += name + " = " + value + "\n"
		}
		return map[string]string{"pgbouncer.ini": config, "users.txt": fmt.Sprintf("%q %q\n", server.User, server.Password)}
	}, "pgbouncer", "pgbouncer.ini")
}

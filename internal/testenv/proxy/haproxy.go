package proxy

import (
	"fmt"
	"testing"

	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

const haproxyConfig = `global
	noreuseport
	maxconn 400
listen databases
	mode tcp
	bind %s:%d
	balance roundrobin
	retries 3
	option redispatch 1
	timeout connect 10s
	timeout client 10m
	timeout server 10m
`

// HAProxy starts one in TCP mode until the test ends, and returns its address. New connections go to the backends in
// turn, and to the next if one refuses. It has no health checks, so a backend sees only its clients' connections.
func HAProxy(t testing.TB, backends ...*server.Server) string {
	t.Helper()
	return start(t, func(port int) map[string]string {
		config := fmt.Sprintf(haproxyConfig, host, port)
		for i, backend := range backends {
			config += fmt.Sprintf("\tserver s%d %s\n", i, backend.Addr())
		}
		return map[string]string{"haproxy.cfg": config}
	}, "haproxy", "-db", "-f", "haproxy.cfg")
}

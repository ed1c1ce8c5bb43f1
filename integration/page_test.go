package integration

import (
	"context"
	"flag"
	"html"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
	"github.com/sqlpool/sqlpool/sqlpoolhttp"
)

// To renew the picture in the docs:
//
//	SQLPOOL_SERVERS=1 go test -gcflags=-trimpath="$PWD" ./integration -run StatusPage -page-screenshot "$PWD/docs/status-page.png"
var pageScreenshot = flag.String("page-screenshot", "", "save a picture of the status page in this file")

func TestStatusPageInChromium(t *testing.T) {
	server.Require(t)
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		server.Missing(t, err)
	}
	database := server.Fresh(t, server.MySQL)
	pool, err := sqlpool.Open(database.Driver, database.DSN(), sqlpool.Config{
		Name: "orders", MaxOpen: 6, LeakAfter: 10 * time.Second, InitSQL: []string{"SET time_zone = '+00:00'"},
		Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	defer pool.Close()
	site := httptest.NewServer(sqlpoolhttp.Handler(pool))
	defer site.Close()

	const script = `SELECT '<script>document.title = "ran"</script>'`
	leaveOpen := func(query string, args ...any) {
		tx, err := pool.DB().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.Exec(query, args...)
		require.NoError(t, err)
	}
	leaveOpen(script)
	for range 3 {
		leaveOpen("SELECT ? AS order_id", "an argument")
	}
	var callers sync.WaitGroup
	defer callers.Wait()
	load, stop := context.WithCancel(t.Context())
	defer stop()
	for range 20 {
		callers.Go(func() {
			for load.Err() == nil {
				if _, err := pool.DB().Exec("DO SLEEP(POW(RAND(), 4) / 20)"); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	require.Eventually(t, func() bool { return pool.Stats().HoldTime.Count > 200 }, time.Minute, 10*time.Millisecond)

	dom, console := renderInChromium(t, chromium, site.URL)
	require.Regexp(t, `\d+ callers waiting: [4-6] of 6 connections held for over a second`, dom)
	require.Regexp(t, `page_test\.go:\d+`, dom)
	require.Contains(t, dom, "<title>orders · sqlpool</title>")
	require.Contains(t, html.UnescapeString(dom), script)
	require.NotContains(t, dom, "<script")
	require.NotContains(t, dom, "an argument")
	require.NotContains(t, dom, database.Password)
	require.NotContains(t, console, ":CONSOLE", "the browser refused part of the page")
}

// renderInChromium returns the document that the browser built, and the browser's log.
func renderInChromium(t *testing.T, chromium, url string) (dom, log string) {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + t.TempDir(), "--enable-logging=stderr", "--window-size=1240,1000", "--hide-scrollbars", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it
	}
	if *pageScreenshot != "" {
		args = append(args, "--screenshot="+*pageScreenshot)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, chromium, append(args, url)...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 30*time.Second
	require.NoError(t, cmd.Run(), &stderr)
	return stdout.String(), stderr.String()
}

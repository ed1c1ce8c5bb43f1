package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/examples/internal/programtest"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func TestMain(m *testing.M) { server.Main(m) }

const goodOrder = `{"customer": "O'Neill", "lines": [{"item": "tea", "quantity": 2}, {"item": "cup", "quantity": 1}]}`

type service struct {
	*programtest.Run
	api, admin string // host and port
}

func start(t *testing.T, program programtest.Program, args ...string) service {
	s := service{Run: program.Start(t, append(args, "-addr=127.0.0.1:0", "-admin=127.0.0.1:0")...)}
	s.api, s.admin = s.await(t, `orders on http://(\S+)\n`), s.await(t, `admin on http://(\S+)\n`)
	return s
}

// await returns the group of a pattern once the log matches it.
func (s service) await(t *testing.T, pattern string) string {
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Regexp(t, pattern, s.Output()) }, programtest.Patience, 10*time.Millisecond)
	return regexp.MustCompile(pattern).FindStringSubmatch(s.Output())[1]
}

func (s service) post(body string) (*http.Response, error) {
	return http.Post("http://"+s.api+"/orders", "application/json", strings.NewReader(body))
}

func read(response *http.Response, err error) (status int, body string, _ error) {
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func get(t *testing.T, address string, want int) string {
	status, body, err := read(http.Get("http://" + address))
	require.NoError(t, err)
	require.Equal(t, want, status, body)
	return body
}

// beginOrder returns once a handler is waiting for the body, which finish sends.
func (s service) beginOrder(t *testing.T) (finish func() (receipt string)) {
	conn, err := net.Dial("tcp", s.api)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	replies := bufio.NewReader(conn)
	exchange := func(text string, want int) string {
		_, err := io.WriteString(conn, text)
		require.NoError(t, err)
		status, body, err := read(http.ReadResponse(replies, nil))
		require.NoError(t, err)
		require.Equal(t, want, status, body)
		return body
	}
	exchange(fmt.Sprintf("POST /orders HTTP/1.1\r\nHost: %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", s.api, len(goodOrder)), http.StatusContinue)
	return func() string { return exchange(goodOrder, http.StatusCreated) }
}

func TestStopUnderLoadKeepsEveryAcknowledgedOrder(t *testing.T) {
	program := programtest.Build(t)
	t.Run("sqlite", func(t *testing.T) {
		stopUnderLoad(t, program, "-sqlite", filepath.Join(t.TempDir(), "my orders?.db"))
	})
	server.Each(t, []server.Kind{server.MariaDB, server.MySQL}, func(t *testing.T, database server.Database) {
		require.NotContains(t, stopUnderLoad(t, program, "-dsn", database.DSN()), database.Password)
	})
}

func stopUnderLoad(t *testing.T, program programtest.Program, args ...string) (log string) {
	s := start(t, program, args...)
	var mu sync.Mutex
	var receipts []string
	var clients sync.WaitGroup
	for range 16 {
		clients.Go(func() {
			for {
				status, body, err := read(s.post(goodOrder))
				if err != nil { // the service has stopped
					return
				}
				if status == http.StatusServiceUnavailable { // a slow disk
					continue
				}
				if !assert.Equal(t, http.StatusCreated, status, body) {
					return
				}
				mu.Lock()
				receipts = append(receipts, body)
				mu.Unlock()
			}
		})
	}
	require.Contains(t, get(t, s.admin+"/debug/sqlpool", http.StatusOK), "<b>orders</b>")
	require.Eventually(t, func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(receipts) >= 100
	}, programtest.Patience, 10*time.Millisecond)
	require.Regexp(t, `sqlpool_acquires_total\{db_name="orders"\} \d{3}`, get(t, s.admin+"/metrics", http.StatusOK))

	finishLateOrder := s.beginOrder(t)
	s.Signal(syscall.SIGTERM)
	clients.Wait()
	receipts = append(receipts, finishLateOrder())
	log = s.Exits(0)

	again := start(t, program, args...)
	for _, receipt := range receipts {
		var o order
		require.NoError(t, json.Unmarshal([]byte(receipt), &o))
		require.Equal(t, []line{{"tea", 2}, {"cup", 1}}, o.Lines)
		require.JSONEq(t, receipt, get(t, again.api+"/orders/"+o.ID, http.StatusOK))
	}
	t.Logf("found all %d orders", len(receipts))
	return log
}

func TestBadRequests(t *testing.T) {
	program := programtest.Build(t)
	s := start(t, program)
	for _, body := range []string{
		`not JSON`, `{}`, `{"customer": "a"}`, `{"customer": "a", "lines": [{"item": "tea"}]}`, strings.Repeat(" ", maxBody) + goodOrder,
	} {
		status, reason, err := read(s.post(body))
		require.NoError(t, err)
		require.Equal(t, http.StatusBadRequest, status, reason)
	}
	get(t, s.api+"/orders/missing", http.StatusNotFound)
	get(t, s.api+"/debug/sqlpool", http.StatusNotFound)
	require.Contains(t, program.Start(t, "-addr", s.api, "-admin=127.0.0.1:0").Exits(1), "address already in use")
}

package operating

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/proxy"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

const (
	// With these in its environment, the test binary is one process of a fleet.
	memberDSN    = "SQLPOOL_MEMBER_DSN"
	memberNumber = "SQLPOOL_MEMBER_NUMBER"

	members, connectionsEach, requestsEach = 20, 5, 200
)

// runMember opens all its connections, says so, and makes its requests once its input has closed.
func runMember(dsn string) (exitCode int) {
	if err := serveAsMember(context.Background(), dsn); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func serveAsMember(ctx context.Context, dsn string) error {
	number, err := strconv.Atoi(os.Getenv(memberNumber))
	if err != nil {
		return err
	}
	pool, err := sqlpool.Open("pgx", dsn, patient(sqlpool.Config{MaxOpen: connectionsEach, MinIdle: connectionsEach, TransactionPooling: true}))
	if err != nil {
		return err
	}
	if err := pool.Warm(ctx); err != nil {
		return err
	}
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}

	record := (&journal{insert: "INSERT INTO journal VALUES ($1)"}).recordOn(pool)
	errs := make([]error, requestsEach)
	var wg sync.WaitGroup
	for i := range requestsEach {
		wg.Go(func() { errs[i] = record(number*requestsEach + i) })
	}
	wg.Wait()
	if s := pool.Stats(); s.DialFailures > 0 || s.DialTime.Count != connectionsEach {
		errs = append(errs, fmt.Errorf("%d dials failed and %d succeeded, closed %+v", s.DialFailures, s.DialTime.Count, s.Closed))
	}
	return errors.Join(append(errs, pool.Shutdown(ctx))...)
}

func TestTwentyProcessesShareASmallServerThroughPgBouncer(t *testing.T) {
	s := server.New(t, server.Postgres, server.Options{Settings: map[string]string{"max_connections": "12"}})
	j := newJournal(t, s.Database())
	front := s.Database().Via(proxy.PgBouncer(t, s, map[string]string{"default_pool_size": "6"}))
	self, err := os.Executable()
	require.NoError(t, err)

	var fleet []*exec.Cmd
	var gates []io.Closer
	var voices []io.Reader
	for number := range members {
		cmd := exec.CommandContext(t.Context(), self)
		cmd.Env = append(os.Environ(), memberDSN+"="+front.DSN(bouncerClients[0].param), fmt.Sprint(memberNumber, "=", number))
		cmd.Stderr = os.Stderr
		gate, gateErr := cmd.StdinPipe()
		voice, voiceErr := cmd.StdoutPipe()
		require.NoError(t, errors.Join(gateErr, voiceErr, cmd.Start()))
		fleet, gates, voices = append(fleet, cmd), append(gates, gate), append(voices, voice)
	}
	for _, voice := range voices {
		require.NoError(t, errOf(bufio.NewReader(voice).ReadString('\n')))
	}
	for _, gate := range gates {
		require.NoError(t, gate.Close())
	}
	for number, cmd := range fleet {
		require.NoError(t, cmd.Wait(), "process %d", number)
	}
	j.requireTotal(t, members*requestsEach)
}

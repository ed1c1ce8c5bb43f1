package integration

import (
	"testing"

	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func TestMain(m *testing.M) { server.Main(m) }

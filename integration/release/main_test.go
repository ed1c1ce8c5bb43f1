// Package release checks what users get: that the modules install, build everywhere, keep their API, and match the manual.
package release

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const rootModule = "github.com/sqlpool/sqlpool"

// publishedDirs hold the modules that users import.
var publishedDirs = []string{".", "sqlpoolprom", "sqlpoolotel"}

var releaseChecks = flag.Bool("release", false, "also run the checks that need the network and the git history")

func requireReleaseChecks(t *testing.T) {
	t.Helper()
	if !*releaseChecks {
		t.Skip("make check-release runs this")
	}
}

func repoDir(t *testing.T, elem ...string) string {
	t.Helper()
	dir, err := filepath.Abs(filepath.Join(append([]string{"..", ".."}, elem...)...))
	require.NoError(t, err)
	return dir
}

// run returns what a command prints, and fails the test if the command fails.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s %s\n%s%s", name, strings.Join(args, " "), out, &stderr)
	return strings.TrimSpace(string(out))
}

// alone makes the go command see one module, as a user's does.
var alone = []string{"GOWORK=off"}

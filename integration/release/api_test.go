package release

import (
	"flag"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const apidiffPackage = "golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5"

var recordAPI = flag.Bool("record-api", false, "add compatible changes to the recorded API")

func TestAPIKeepsWhatWasRecorded(t *testing.T) {
	requireReleaseChecks(t)
	bin := t.TempDir()
	run(t, bin, []string{"GOBIN=" + bin}, "go", "install", apidiffPackage)
	env := append([]string{"GOFLAGS=-trimpath -buildvcs=false"}, alone...)

	for _, dir := range publishedDirs {
		module := path.Join(rootModule, dir)
		t.Run(path.Base(module), func(t *testing.T) {
			apidiff := func(args ...string) string {
				return run(t, repoDir(t, dir), env, filepath.Join(bin, "apidiff"), append([]string{"-m"}, args...)...)
			}
			recorded := repoDir(t, "api", path.Base(module)+".export")
			require.Empty(t, apidiff("-incompatible", recorded, module), "this would break users' programs")
			if *recordAPI {
				apidiff("-w", recorded, module)
			}
			require.Empty(t, apidiff(recorded, module), "an addition is protected only once it is recorded: make record-api")
		})
	}
}

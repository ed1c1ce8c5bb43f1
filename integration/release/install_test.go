package release

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

// These tests install what is committed, not what is in the work tree.

func TestInstallFromGit(t *testing.T) {
	requireReleaseChecks(t)
	head := run(t, repoDir(t), nil, "git", "rev-parse", "HEAD")
	// The go command takes only commits that a branch or tag leads to.
	origin := t.TempDir()
	run(t, origin, nil, "git", "init", "--quiet", "--bare", "--initial-branch=main")
	run(t, repoDir(t), nil, "git", "push", "--quiet", origin, "HEAD:refs/heads/main")
	installEach(t, head, "", []string{
		"GONOPROXY=" + rootModule,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + rootModule,
	})
}

func TestInstallFromModuleZips(t *testing.T) {
	requireReleaseChecks(t)
	const version = "v0.999.0"
	proxy := t.TempDir()
	for _, dir := range publishedDirs {
		publish(t, proxy, dir, version, "HEAD")
		if dir != "." {
			required := requiredRoot(t, dir)
			revision, err := module.PseudoVersionRev(required)
			if err != nil {
				revision = required // a tag
			}
			publish(t, proxy, ".", required, revision)
		}
	}
	installEach(t, version, "file://"+proxy+",", nil)
}

// requiredRoot returns the version of the root module that an adapter's users get.
func requiredRoot(t *testing.T, dir string) string {
	t.Helper()
	file, err := modfile.ParseLax("go.mod", committed(t, "HEAD", path.Join(dir, "go.mod")), nil)
	require.NoError(t, err)
	for _, required := range file.Require {
		if required.Mod.Path == rootModule {
			return required.Mod.Version
		}
	}
	t.Fatalf("%s does not require the root module", dir)
	return ""
}

func committed(t *testing.T, revision, file string) []byte {
	t.Helper()
	return []byte(run(t, repoDir(t), nil, "git", "show", revision+":"+file) + "\n")
}

// publish puts one version of the module in dir into a module proxy's tree.
func publish(t *testing.T, proxy, dir, version, revision string) {
	t.Helper()
	id := module.Version{Path: path.Join(rootModule, dir), Version: version}
	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromVCS(&archive, id, repoDir(t), revision, strings.TrimPrefix(dir, ".")))
	versions := filepath.Join(proxy, id.Path, "@v")
	require.NoError(t, os.MkdirAll(versions, 0o755))
	for extension, content := range map[string][]byte{
		".zip":  archive.Bytes(),
		".mod":  committed(t, revision, path.Join(dir, "go.mod")),
		".info": fmt.Appendf(nil, `{"Version": %q}`, version),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(versions, version+extension), content, 0o644))
	}
}

// installEach gets each published module alone into a new module, and runs a program that uses it.
func installEach(t *testing.T, version, firstProxy string, extraEnv []string) {
	goEnv := strings.Split(run(t, repoDir(t), nil, "go", "env", "GOMODCACHE", "GOPROXY"), "\n")
	sqlite := run(t, repoDir(t, "examples"), nil, "go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", "modernc.org/sqlite")
	// A module cache of its own keeps these versions out of the real one, which serves everything else.
	env := append([]string{
		"GOWORK=off", "GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath -buildvcs=false", "GONOSUMDB=" + rootModule,
		"GOPROXY=" + firstProxy + "file://" + filepath.Join(goEnv[0], "cache", "download") + "," + goEnv[1],
	}, extraEnv...)

	for _, dir := range publishedDirs {
		name := path.Base(path.Join(rootModule, dir))
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			require.NoError(t, os.CopyFS(home, os.DirFS(filepath.Join("testdata", "consumer"))))
			require.NoError(t, os.CopyFS(home, os.DirFS(filepath.Join("testdata", name))))
			run(t, home, env, "go", "mod", "init", "example.com/consumer")
			run(t, home, env, "go", "get", path.Join(rootModule, dir)+"@"+version, sqlite)
			if dir != "." {
				got := run(t, home, env, "go", "list", "-m", "-f", "{{.Version}}", rootModule)
				require.Equal(t, requiredRoot(t, dir), got)
			}
			require.Equal(t, "answer 42, connections 1", run(t, home, env, "go", "run", "-mod=mod", "."))
		})
	}
}

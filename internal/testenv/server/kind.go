package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Kind names a server product.
type Kind string

// The servers that can be started.
const (
	MariaDB  Kind = "mariadb"
	MySQL    Kind = "mysql" // version 9
	MySQL84  Kind = "mysql84"
	Postgres Kind = "postgres"
)

// Kinds lists every Kind.
var Kinds = []Kind{MariaDB, MySQL, MySQL84, Postgres}

// ErrNotInstalled reports that a server's program was not found.
var ErrNotInstalled = errors.New("not installed (scripts/install-servers installs it)")

// Driver is the name of the usual database/sql driver for k.
func (k Kind) Driver() string {
	if k == Postgres {
		return "pgx"
	}
	return "mysql"
}

// A product holds all that differs between kinds. Its functions work in a
// scratch directory, with the server's files in dataDir(dir).
type product struct {
	program     string   // a path, or a name to find on PATH
	patterns    []string // where else to look, as globs
	refusesRoot bool
	initialize  func(in *installation, dir, adminPassword string) error
	arguments   func(dir string, port int, opts Options) []string
	readyLine   string
	stopSignal  syscall.Signal // an orderly shutdown
	abortSignal syscall.Signal // the quickest end that leaves nothing behind

	dsn          func(d Database, params []string) string
	createFormat string // SQL that makes the database %s
	dropDatabase func(ctx context.Context, s *Server, name string) error
}

// An installation is a product as found on this machine.
type installation struct {
	product
	kind     Kind
	cacheDir string
	binary   string
	version  string
	runAs    *syscall.Credential // nil for the current user
}

var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

func findInstallation(kind Kind) (*installation, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	in := &installation{kind: kind, cacheDir: filepath.Join(cache, "sqlpool")}
	switch kind {
	case MariaDB:
		in.product = mariadbProduct()
	case MySQL:
		in.product = mysqlProduct(filepath.Join(in.cacheDir, "mysql-9"))
	case MySQL84:
		in.product = mysqlProduct(filepath.Join(in.cacheDir, "mysql-8.4"))
	case Postgres:
		in.product = postgresProduct()
	default:
		return nil, fmt.Errorf("unknown server kind %q", kind)
	}
	if in.binary, err = exec.LookPath(in.program); err != nil {
		for _, pattern := range in.patterns {
			if found, _ := filepath.Glob(pattern); len(found) > 0 {
				in.binary = found[len(found)-1]
			}
		}
	}
	if in.binary == "" {
		return nil, fmt.Errorf("%s is %w", kind, ErrNotInstalled)
	}
	out, err := exec.Command(in.binary, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w", in.binary, err)
	}
	in.version = versionNumber.FindString(strings.TrimPrefix(string(out), in.binary))
	if in.refusesRoot && os.Geteuid() == 0 {
		in.runAs, err = credentialOf("nobody")
	}
	return in, err
}

func credentialOf(name string) (*syscall.Credential, error) {
	u, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// command runs in a bare environment, out of reach of PGPORT, MYSQL_HOME and the like.
func (in *installation) command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: in.runAs}
	return cmd
}

// run runs a set-up program to its end.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Path, err, out)
	}
	return nil
}

// flags turns settings into the --name=value form that every server reads. A
// later map overrides an earlier one.
func flags(layers ...map[string]string) []string {
	settings := map[string]string{}
	for _, layer := range layers {
		maps.Copy(settings, layer)
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, "--"+name+"="+settings[name])
	}
	return args
}

package result

import (
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
)

// System is the hardware and software of a run. It holds nothing that names the machine.
type System struct {
	CPU       string            `json:"cpu,omitempty"`
	Cores     int               `json:"cores"`
	MemoryGiB int               `json:"memory_gib,omitempty"`
	Platform  string            `json:"platform"`
	Go        string            `json:"go"`
	Modules   map[string]string `json:"modules"`
}

var measuredModules = []string{"github.com/go-sql-driver/mysql", "github.com/jackc/pgx/v5", "github.com/jackc/puddle/v2"}

// ThisSystem describes the running process. The CPU's name and the memory are known on Linux only.
func ThisSystem() System {
	kib, _ := strconv.Atoi(procField("meminfo", "MemTotal"))
	s := System{
		CPU:       procField("cpuinfo", "model name"),
		Cores:     runtime.GOMAXPROCS(0),
		MemoryGiB: (kib + 1<<19) >> 20,
		Platform:  runtime.GOOS + "/" + runtime.GOARCH,
		Go:        runtime.Version(),
		Modules:   map[string]string{},
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if slices.Contains(measuredModules, dep.Path) {
				s.Modules[dep.Path] = dep.Version
			}
		}
	}
	return s
}

func procField(file, name string) string {
	data, _ := os.ReadFile("/proc/" + file)
	if m := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*?)( kB)?$`).FindSubmatch(data); m != nil {
		return string(m[1])
	}
	return ""
}

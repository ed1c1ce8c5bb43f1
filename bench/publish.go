package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/report"
	"github.com/sqlpool/sqlpool/bench/internal/result"
)

// repository is the root directory of the source tree.
type repository string

const (
	resultsDir   = "bench/results"
	chartsDir    = "docs/charts"
	documentFile = "docs/benchmarks.md"
)

func findRepository() (repository, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/sqlpool/sqlpool").Output()
	if err != nil {
		return "", fmt.Errorf("run this inside the sqlpool repository: %w", err)
	}
	return repository(strings.TrimSpace(string(out))), nil
}

func (repo repository) path(parts ...string) string {
	return filepath.Join(string(repo), filepath.Join(parts...))
}

func (repo repository) save(r *result.Result) error {
	for _, dir := range []string{resultsDir, chartsDir} {
		if err := os.MkdirAll(repo.path(dir), 0o755); err != nil {
			return err
		}
	}
	if err := r.Save(repo.path(resultsDir)); err != nil {
		return err
	}
	return repo.publish()
}

// block is a generated part of the document.
type block struct{ name, heading, content string }

// publish makes the charts and the document's tables from the saved results.
func (repo repository) publish() error {
	saved, err := result.Load(repo.path(resultsDir))
	if err != nil {
		return err
	}
	results := report.Results(saved)
	blocks := []block{
		{"goals", "Goals", results.Goals()},
		{"system", "Hardware and versions", results.System()},
		{"slower", "Where sqlpool is slower", results.Slower()},
	}
	for _, e := range lab.Experiments() {
		if len(results[e.Name]) == 0 {
			continue
		}
		images, err := repo.drawCharts(e, results[e.Name])
		if err != nil {
			return err
		}
		blocks = append(blocks, block{e.Name, e.Title, images + report.Experiment(e, results[e.Name]...)})
	}

	data, err := os.ReadFile(repo.path(documentFile))
	if err != nil {
		return err
	}
	doc := string(data)
	for _, b := range blocks {
		if doc, err = report.Rewrite(doc, b.name, b.heading, b.content); err != nil {
			return fmt.Errorf("%s: %w", documentFile, err)
		}
	}
	return os.WriteFile(repo.path(documentFile), []byte(doc), 0o644)
}

// drawCharts writes an experiment's charts and returns the Markdown that shows them.
func (repo repository) drawCharts(e *lab.Experiment, results []*result.Result) (images string, err error) {
	if e.Charts == nil {
		return "", nil
	}
	for _, c := range e.Charts(results) {
		svg, err := c.SVG()
		if err != nil {
			return "", fmt.Errorf("chart %s: %w", c.Name, err)
		}
		if err := os.WriteFile(repo.path(chartsDir, c.Name+".svg"), svg, 0o644); err != nil {
			return "", err
		}
		images += fmt.Sprintf("![%s](%s/%s.svg)\n\n", c.Title, filepath.Base(chartsDir), c.Name)
	}
	return images, nil
}

// Command bench measures sqlpool beside its peers, on servers that it starts itself. It writes raw results to
// bench/results, charts to docs/charts and tables into docs/benchmarks.md, which also explains its flags.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "github.com/sqlpool/sqlpool/bench/experiments" // registers them
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/report"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	o, err := parseOptions()
	if err != nil {
		return err
	}
	jobs := o.jobs()
	if len(jobs) == 0 {
		return errors.New("no experiment matches -run and -servers; -list shows them all")
	}
	if o.list {
		for _, j := range jobs {
			fmt.Printf("%-26s %s\n", j, j.experiment.Title)
		}
		return nil
	}
	repo, err := findRepository()
	if err != nil {
		return err
	}
	if o.redraw {
		return repo.publish()
	}

	l := &lab.Lab{Rounds: o.rounds, Length: o.length, Cases: &o.cases, Contenders: &o.contenders, Progress: os.Stderr, Verbose: o.verbose}
	go closeOnSignal(l)
	err = profile(o, func() error { return measure(o, l, jobs, repo) })
	return errors.Join(err, l.Close())
}

// measure publishes after each job, and goes on after a failure, so that one bad experiment does not cost the rest.
func measure(o *options, l *lab.Lab, jobs []job, repo repository) (failures error) {
	start, results := time.Now(), report.Results{}
	for i, j := range jobs {
		fmt.Fprintf(os.Stderr, "[%d/%d, %s] %s ", i+1, len(jobs), time.Since(start).Round(time.Second), j)
		e := j.experiment
		r, err := l.Run(e, j.server)
		if err == nil && len(r.Rows) == 0 {
			err = errors.New("no trial matches -case and -contender")
		}
		if err == nil && !o.dry {
			err = repo.save(r)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, " failed:", err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", j, err))
			continue
		}
		results[e.Name] = append(results[e.Name], r)
		if o.partial() {
			e = report.Measured(e)
		}
		fmt.Printf("\n\n%s\n\n", report.Experiment(e, r))
	}
	if !o.partial() {
		fmt.Println(results.Goals())
	}
	fmt.Fprintln(os.Stderr, "took", time.Since(start).Round(time.Second))
	return failures
}

func closeOnSignal(l *lab.Lab) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	fmt.Fprintln(os.Stderr, "\nbench:", errors.Join(fmt.Errorf("stopped by %v", <-signals), l.Close()))
	os.Exit(1)
}

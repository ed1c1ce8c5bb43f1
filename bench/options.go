package main

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

type options struct {
	experiments, cases, contenders regexp.Regexp
	servers                        []string
	rounds                         int
	length                         time.Duration
	dry, redraw, list, verbose     bool
	cpuProfile, memProfile         string
}

func parseOptions() (*options, error) {
	o := new(options)
	everything := regexp.MustCompile("")
	flag.TextVar(&o.experiments, "run", everything, "run the experiments that match this `regexp`; only their results are replaced")
	flag.TextVar(&o.cases, "case", everything, "run the cases that match this `regexp`; implies -dry")
	flag.TextVar(&o.contenders, "contender", everything, "run the contenders that match this `regexp`; implies -dry")
	servers := flag.String("servers", "mariadb,mysql,postgres,none", "the servers to use; none stands for the experiments that need no server")
	flag.IntVar(&o.rounds, "rounds", 0, "the number of rounds, in place of each experiment's own")
	flag.DurationVar(&o.length, "length", 0, "the length of a round, in place of each experiment's own")
	flag.BoolVar(&o.dry, "dry", false, "print the tables and write no results, charts or document")
	flag.BoolVar(&o.redraw, "redraw", false, "measure nothing; write the charts and the document from the saved results")
	flag.BoolVar(&o.list, "list", false, "list the experiments")
	flag.BoolVar(&o.verbose, "v", false, "print the figures of every round")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile to `file`; needs -contender")
	flag.StringVar(&o.memProfile, "memprofile", "", "write an allocation profile to `file`; needs -contender")
	flag.Parse()

	o.servers = strings.Split(*servers, ",")
	for _, name := range o.servers {
		if !slices.Contains(strings.Split(flag.Lookup("servers").DefValue, ","), name) {
			return nil, fmt.Errorf("-servers: %q is not one of %s", name, flag.Lookup("servers").DefValue)
		}
	}
	o.dry = o.dry || o.partial()
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: select experiments with -run", flag.Arg(0))
	case o.rounds < 0 || o.length < 0:
		return nil, errors.New("-rounds and -length cannot be negative")
	case o.redraw && o.dry:
		return nil, errors.New("-redraw writes files, so it cannot go with -dry, -case or -contender")
	case o.cpuProfile+o.memProfile != "" && o.contenders.String() == "":
		return nil, errors.New("a profile needs -contender, such as -contender '^sqlpool$'")
	}
	return o, nil
}

// partial reports whether experiments are run with some of their trials left out.
func (o *options) partial() bool { return o.cases.String()+o.contenders.String() != "" }

// job is one experiment on one server, or on none.
type job struct {
	experiment *lab.Experiment
	server     server.Kind
}

func (o *options) jobs() []job {
	var jobs []job
	for _, e := range lab.Experiments() {
		if !o.experiments.MatchString(e.Name) {
			continue
		}
		if len(e.Servers) == 0 && slices.Contains(o.servers, "none") {
			jobs = append(jobs, job{experiment: e})
		}
		for _, kind := range e.Servers {
			if slices.Contains(o.servers, string(kind)) {
				jobs = append(jobs, job{e, kind})
			}
		}
	}
	return jobs
}

func (j job) String() string {
	if j.server == "" {
		return j.experiment.Name
	}
	return j.experiment.Name + " on " + string(j.server)
}

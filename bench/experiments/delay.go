package experiments

import (
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/internal/testenv/relay"
)

func init() {
	const roundTrip = time.Millisecond
	lab.Register(lab.Experiment{
		Name: "delay", Title: "Lookup over a 1 ms link", Servers: onMySQL, Rounds: 3, Length: 600 * time.Millisecond,
		Run: func(run *lab.Run) error {
			link, err := relay.Start(run.Database.Addr)
			if err != nil {
				return err
			}
			defer link.Close()
			link.SetDelay(roundTrip / 2)
			return compareLookups(run, run.Database.Via(link.Addr()), ours, tuned, interpolated, handPrepared)
		},
		Columns: []lab.Column{rateColumn, p50Column, p99Column, peakColumn, errorsColumn}, // the relay's usage would count as the client's
		Goals:   reportedLeads(tuned, interpolated, handPrepared),
		Charts:  throughputCharts("delay", "Lookup over a link with a 1 ms round trip", lookupLoad),
	})
}

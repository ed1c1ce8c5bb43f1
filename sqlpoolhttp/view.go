package sqlpoolhttp

import (
	"reflect"
	"slices"
	"time"

	"github.com/sqlpool/sqlpool"
)

const holdersShown = 20

// view is what the template shows.
type view struct {
	Name      string
	Time      time.Time
	Diagnosis diagnosis
	Stats     sqlpool.Stats

	Holders       []sqlpool.Holder
	HoldersHidden int
	Traced        bool // holders have a caller and a statement

	Waits            []bar
	Means            []mean
	Counters, Closes []counter
	Settings         []setting
}

type counter struct {
	Name          string
	Recent, Total int64
}

// bar is a bucket of a histogram, with its share of the samples in per cent.
type bar struct {
	counter
	RecentShare, TotalShare float64
}

type mean struct {
	Name          string
	Recent, Total time.Duration
}

func newView(o *observation) view {
	shown := min(len(o.holders), holdersShown)
	return view{
		Name: o.config.Name, Time: time.Now().UTC(), Diagnosis: o.diagnose(), Stats: o.now,
		Holders: o.holders[:shown], HoldersHidden: len(o.holders) - shown, Traced: o.config.LeakAfter > 0,
		Waits: bars(o.before.WaitTime, o.now.WaitTime),
		Means: []mean{
			newMean("Wait", o.before.WaitTime, o.now.WaitTime),
			newMean("Hold", o.before.HoldTime, o.now.HoldTime),
			newMean("Dial", o.before.DialTime, o.now.DialTime),
		},
		Counters: counters(o.before, o.now),
		Closes:   counters(o.before.Closed, o.now.Closed),
		Settings: settings(o.config),
	}
}

func newMean(name string, before, now sqlpool.Histogram) mean {
	return mean{name, meanSince(before, now), meanSince(sqlpool.Histogram{}, now)}
}

// counters lists the int64 fields of a snapshot.
func counters[S sqlpool.Stats | sqlpool.ClosedStats](before, now S) (all []counter) {
	for field, value := range reflect.ValueOf(now).Fields() {
		if field.Type == reflect.TypeFor[int64]() {
			earlier := reflect.ValueOf(before).FieldByIndex(field.Index)
			all = append(all, counter{field.Name, value.Int() - earlier.Int(), value.Int()})
		}
	}
	return all
}

// bars returns the buckets from the first to the last that has a sample.
func bars(before, now sqlpool.Histogram) []bar {
	var all []bar
	add := func(c counter) {
		all = append(all, bar{c, percent(c.Recent, now.Count-before.Count), percent(c.Total, now.Count)})
	}
	above := counter{Recent: now.Count - before.Count, Total: now.Count}
	for i, bucket := range now.Buckets {
		c := counter{"≤ " + bucket.UpTo.String(), bucket.Count - before.Buckets[i].Count, bucket.Count}
		add(c)
		above = counter{"> " + bucket.UpTo.String(), above.Recent - c.Recent, above.Total - c.Total}
	}
	add(above)

	first := slices.IndexFunc(all, func(b bar) bool { return b.Total > 0 })
	if first < 0 {
		return nil
	}
	for all[len(all)-1].Total == 0 {
		all = all[:len(all)-1]
	}
	return all[first:]
}

func percent(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

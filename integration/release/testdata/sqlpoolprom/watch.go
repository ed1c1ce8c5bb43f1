package main

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/sqlpoolprom"
)

func watch(pool *sqlpool.Pool) func() int {
	prometheus.MustRegister(sqlpoolprom.NewCollector(pool, "main"))
	return func() int {
		families, err := prometheus.DefaultGatherer.Gather()
		check(err)
		for _, family := range families {
			if family.GetName() == "go_sql_open_connections" {
				return int(family.GetMetric()[0].GetGauge().GetValue())
			}
		}
		return 0
	}
}

package main

import (
	"context"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/sqlpoolotel"
)

func watch(pool *sqlpool.Pool) func() int {
	reader := metric.NewManualReader()
	_, err := sqlpoolotel.Register(pool, "main", metric.NewMeterProvider(metric.WithReader(reader)))
	check(err)
	return func() (connections int) {
		var collected metricdata.ResourceMetrics
		check(reader.Collect(context.Background(), &collected))
		for _, m := range collected.ScopeMetrics[0].Metrics {
			if m.Name == "db.client.connection.count" {
				for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
					connections += int(point.Value)
				}
			}
		}
		return connections
	}
}

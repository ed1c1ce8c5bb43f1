// Package sim is a model of a server that slows down under load, and of a pool in front of it, for tests and charts.
package sim

import (
	"math"
	"math/rand/v2"
	"time"
)

// Shape gives a server's throughput under a load. Both are multiples of its knee, and an unhindered server returns load.
type Shape func(load float64) float64

// Collapse is unhindered up to the knee, and then loses throughput as this power of the load, down to a fifth.
// With 0 it is a plateau.
func Collapse(power float64) Shape {
	return func(load float64) float64 { return min(load, max(math.Pow(load, -power), 0.2)) }
}

// Rounded levels off gradually. The higher the sharpness, the nearer it is to a plateau.
func Rounded(sharpness float64) Shape {
	return func(load float64) float64 { return load / math.Pow(1+math.Pow(load, sharpness), 1/sharpness) }
}

// Hump peaks at the knee and has no corner, as in the universal scalability law.
func Hump(load float64) float64 { return load / (1 + load*load) }

// Server is the model's parameters.
type Server struct {
	Shape   Shape
	Knees   []int         // how many queries it runs at once without slowing down, in each phase
	Phase   time.Duration // the length of each
	Service time.Duration // the mean time of a query that is not slowed down
	Scatter float64       // the standard deviation of that time, over its mean
}

// Knee returns the knee at a time. The last phase goes on for ever.
func (s *Server) Knee(at time.Duration) int { return s.Knees[min(int(at/s.Phase), len(s.Knees)-1)] }

// Rate returns the queries a second with n running at once.
func (s *Server) Rate(n int, at time.Duration) float64 {
	knee := float64(s.Knee(at))
	return knee * s.Shape(float64(n)/knee) / s.Service.Seconds()
}

// Best returns the highest rate of any fixed size up to most.
func (s *Server) Best(most int, at time.Duration) (rate float64) {
	for n := 1; n <= most; n++ {
		rate = max(rate, s.Rate(n, at))
	}
	return rate
}

// Draw returns the size of a query, which is log-normal with a mean of 1.
func (s *Server) Draw(rng *rand.Rand) float64 {
	variance := math.Log1p(s.Scatter * s.Scatter)
	return math.Exp(rng.NormFloat64()*math.Sqrt(variance) - variance/2)
}

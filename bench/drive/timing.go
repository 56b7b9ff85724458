package drive

import (
	"math"
	"sync"
	"time"
)

// Together runs work for each of so many clients at once, and returns how long all took.
func Together(clients int, work func(client int)) time.Duration {
	began := time.Now()
	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() { work(client) })
	}
	wg.Wait()
	return time.Since(began)
}

// QuantileMS returns a quantile of sorted durations, in milliseconds.
func QuantileMS(sorted []time.Duration, q float64) float64 {
	return Round(sorted[int(math.Ceil(q*float64(len(sorted))))-1].Seconds() * 1e3)
}

// Round keeps three decimal places.
func Round(x float64) float64 { return math.Round(x*1000) / 1000 }

package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// headroomBytes is how much garbage a server may make between two collections.
const headroomBytes = 128 << 20

// paceCollector lets a small heap grow by headroomBytes before it is collected,
// where Go's default would collect it many times a second under load. A large
// heap may grow by half, where the default would double it. GOGC overrides both.
func paceCollector(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ticks := time.Tick(time.Second); os.Getenv("GOGC") == ""; {
		metrics.Read(live)
		debug.SetGCPercent(int(min(max(50, 100*headroomBytes/max(live[0].Value.Uint64(), 1)), 800)))
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

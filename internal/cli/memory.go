package cli

import (
	"os"
	"runtime/debug"
)

const (
	// memoryLimit leaves the rest of 1 GiB for what the runtime does not count: SQLite's pages and
	// the program itself.
	memoryLimit = 704 << 20
	// gcPercent keeps a small heap from being collected many times a second under load.
	gcPercent = 400
)

// limitMemory sets up the garbage collector for a server. GOGC and GOMEMLIMIT each override their own setting.
func limitMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
}

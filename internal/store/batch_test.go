package store

import (
	"testing"
	"time"
)

func TestAppendsAreBatchedFromTheCountAtWhichThatIsCheaper(t *testing.T) {
	for name, disk := range map[string]struct {
		single, batch time.Duration
		from          int
	}{
		"a fast disk":              {250 * time.Microsecond, 2 * time.Millisecond, maxBatchCost},
		"a slow disk":              {2500 * time.Microsecond, 17 * time.Millisecond, 8},
		"a disk that batches well": {10 * time.Millisecond, 25 * time.Millisecond, 3},
	} {
		var costs appendCosts
		for range 100 {
			costs.noteSingles(2, 2*disk.single)
			costs.noteBatch(disk.batch)
		}
		if costs.batchIsCheaper(disk.from-1) || !costs.batchIsCheaper(disk.from) {
			t.Errorf("%s: batching does not begin at %d appends, with costs of %+v", name, disk.from, costs)
		}
	}
}

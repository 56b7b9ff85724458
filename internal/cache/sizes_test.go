package cache_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/cache"
	"github.com/assize/assize/internal/protocol"
	. "github.com/assize/assize/internal/server/servertest"
)

func liveBytes() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// This test does not run in parallel, because it measures the whole heap.
func TestACompiledProtocolTakesNoMoreThanItsEstimate(t *testing.T) {
	var fields, choices strings.Builder
	for i := range 400 {
		fmt.Fprintf(&fields, "f%d: {type: string}, ", i)
		fmt.Fprintf(&choices, "%d, ", i)
	}
	for name, source := range map[string]string{
		"small":        PanelOf(3),
		"long text":    strings.Replace(PanelOf(3), "Judge it.", strings.Repeat("x", 20_000), 1),
		"many fields":  strings.Replace(PanelOf(3), "amount:", fields.String()+"amount:", 1),
		"many choices": strings.Replace(PanelOf(3), "{type: number}", "{enum: ["+choices.String()+"-1]}", 1),
	} {
		document, _, err := catalog.Validate(source, name)
		Must(0, err)(t)
		plans, before := make([]*aggregate.Plan, 20), liveBytes()
		for i := range plans {
			plans[i] = aggregate.NewPlan("", Must(protocol.Load(document.JSON))(t))
		}
		measured, estimate := (liveBytes()-before)/len(plans), cache.DocumentBytes(document.JSON)
		if runtime.KeepAlive(plans); measured > estimate || measured < estimate/8 {
			t.Errorf("%s: it takes %d bytes, and the estimate is %d", name, measured, estimate)
		}
	}
}

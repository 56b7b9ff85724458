package repository_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/repository"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

// smallRepository stops an engine, and returns a repository of its log whose caches hold 1 MiB each.
func smallRepository(t *testing.T, e *Engine) *repository.Repository {
	t.Helper()
	e.Stop()
	st := Must(store.Open(t.Context(), store.Options{Dir: e.Options.DataDir}))(t)
	t.Cleanup(func() { Must(0, st.Close())(t) })
	r := repository.New(st.Log(), e.Clock.Now)
	r.LimitCaches(1 << 20)
	return r
}

func inMemory[T any](pointers []weak.Pointer[T]) (count int) {
	runtime.GC()
	for _, pointer := range pointers {
		if pointer.Value() != nil {
			count++
		}
	}
	return count
}

func TestFewerLargeProcessesStayInMemoryThanSmallOnes(t *testing.T) {
	t.Parallel()
	e := Start(t)
	protocolID := e.Publish(PanelOf(1))
	var small, large []string
	for i := range 20 {
		small = append(small, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint("small", i)}))
		large = append(large, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint("large", i), BodyMd: strings.Repeat("x", 127<<10)}))
	}
	r := smallRepository(t, e)
	cached := func(ids []string) int {
		var seen []weak.Pointer[aggregate.Process]
		for _, id := range ids {
			Must(0, r.ChangeProcess(t.Context(), repository.ProcessChange{
				ProcessID: id,
				Decide:    func(*aggregate.Process, *directory.State, time.Time) ([]*ev.Event, error) { return nil, nil },
				Done:      func(process *repository.Process, _ *ev.Commit) { seen = append(seen, weak.Make(process.Process)) },
			}))(t)
		}
		defer runtime.KeepAlive(r)
		return inMemory(seen)
	}
	if ofSmall, ofLarge := cached(small), cached(large); ofSmall != 20 || ofLarge < 1 || ofLarge > 8 {
		t.Errorf("1 MiB holds %d of 20 small processes, and %d of 127 KiB", ofSmall, ofLarge)
	}
}

func TestAPlanThatIsInUseIsNeverLoadedTwiceAndTheRestAreFreed(t *testing.T) {
	t.Parallel()
	e := Start(t)
	var ids []string
	for i := range 20 {
		ids = append(ids, e.Publish(strings.Replace(PanelOf(i+1), "Judge it.", strings.Repeat("x", 20_000), 1)))
	}
	r := smallRepository(t, e)
	inUse := Must(r.Plan(t.Context(), ids[0]))(t)
	var others []weak.Pointer[aggregate.Plan]
	for _, id := range ids[1:] {
		others = append(others, weak.Make(Must(r.Plan(t.Context(), id))(t)))
	}
	if count := inMemory(others); count < 1 || count > 10 {
		t.Errorf("1 MiB holds %d of 19 plans with long instructions", count)
	}
	if Must(r.Plan(t.Context(), ids[0]))(t) != inUse {
		t.Error("there are two copies of a plan")
	}
}

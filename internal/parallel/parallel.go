// Package parallel runs many calls that mostly wait, such as reads or requests, a few at a time.
package parallel

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/crash"
)

const maxAtOnce = 16

// Each calls work with each number below count. After a call fails it starts no other, and returns that failure.
func Each(ctx context.Context, count int, work func(ctx context.Context, i int) error) error {
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(maxAtOnce)
	for i := 0; i < count && working.Err() == nil; i++ {
		workers.Go(crash.Contain(func() error { return work(working, i) }))
	}
	return cmp.Or(workers.Wait(), ctx.Err())
}

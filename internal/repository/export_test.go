package repository

import (
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/cache"
)

// LimitCaches replaces the caches of processes and plans with empty ones of this size.
func (r *Repository) LimitCaches(maxBytes int) {
	r.processes, r.plans = cache.New[string, Process](maxBytes), newDocuments[aggregate.Plan](maxBytes)
}

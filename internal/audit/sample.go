package audit

import (
	"crypto/sha256"
	"maps"
	"slices"
)

// Draw returns the first size of the process ids, ranked by the SHA-256 of the
// seed, a newline and the id. A larger sample therefore extends a smaller one.
func Draw(seed string, processIDs []string, size int) []string {
	byRank := make(map[string]string, len(processIDs))
	for _, id := range processIDs {
		rank := sha256.Sum256([]byte(seed + "\n" + id))
		byRank[string(rank[:])] = id
	}
	var drawn []string
	for _, rank := range slices.Sorted(maps.Keys(byRank))[:min(size, len(byRank))] {
		drawn = append(drawn, byRank[rank])
	}
	return drawn
}

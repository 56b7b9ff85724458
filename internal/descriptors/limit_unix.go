//go:build unix

package descriptors

import (
	"math"
	"syscall"
)

// Limit returns how many files and connections the process may have open.
func Limit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

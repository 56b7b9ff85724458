package descriptors

import "math"

// Limit returns how many files and connections the process may have open. Windows sets no limit
// that a server could reach.
func Limit() int { return math.MaxInt32 }

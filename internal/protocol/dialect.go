package protocol

import "sync"

// A Dialect is one way of reading the patterns and formats of a response schema.
// A process keeps the dialect of the rules version that it started under.
type Dialect int

const (
	// Dialect1 reads patterns as plain RE2, in which \s is ASCII only and \uXXXX
	// is an error. Its uri, time and date-time formats are lenient.
	Dialect1 Dialect = iota + 1
	// Dialect2 reads \s, \S and \uXXXX as ECMA-262 does. Its uri format follows
	// RFC 3986, and its time and date-time formats follow RFC 3339.
	Dialect2
)

// inDialect1 returns a function that gives the Dialect1 form of a schema that
// was compiled in Dialect2. Most schemas mean the same in both and are shared.
// The others are compiled again when they are first needed.
func inDialect1(s *schema) func() *schema {
	return sync.OnceValue(func() *schema {
		if !s.dependsOnDialect {
			return s
		}
		if older, _ := readOutline(s.root.source, Dialect1).compile(); older != nil {
			return older
		}
		return s // it has a pattern that only Dialect2 can read
	})
}

// Package crash keeps a panic in one goroutine from ending the whole engine.
package crash

import (
	"fmt"
	"runtime"
	"strings"
)

// Contain wraps work so that a panic becomes its error. The same panic gives
// the same text each time, and the text holds no argument's value.
func Contain(work func() error) func() error {
	return func() (err error) {
		defer func() {
			cause := recover()
			if cause == nil {
				return
			}
			var callers [32]uintptr
			var stack strings.Builder
			frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
			for frame, more := frames.Next(); more; frame, more = frames.Next() {
				fmt.Fprintf(&stack, "\n%s:%d", frame.Function, frame.Line)
			}
			err = fmt.Errorf("panic: %v%s", cause, &stack)
		}()
		return work()
	}
}

package gate

import (
	"fmt"
	"runtime"
	"strings"
)

// Contain returns work that fails where it would have panicked. It is for a
// goroutine that a request starts, where a panic would end the engine. The same
// panic gives the same text each time, with no argument's value in it.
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

package cli

import "github.com/assize/assize/internal/cli/console"

// viewProgress returns what draws the bar of a view that is being built, or nil if there is no terminal for one.
func (a *app) viewProgress() func(done, total uint64) {
	if !a.notes.IsTerminal() {
		return nil
	}
	var bar *console.Progress
	return func(done, total uint64) {
		if bar == nil {
			bar = a.notes.Progress("Building the view", total)
		}
		if bar.Set(done); done == total {
			bar.Clear()
		}
	}
}

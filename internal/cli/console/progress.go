package console

import (
	"fmt"
	"strings"
)

const (
	barWidth   = 24
	labelWidth = 40
)

// Progress is a progress bar, moved either by Set or by writing bytes to it. It is drawn
// only on a terminal.
type Progress struct {
	console     *Console
	label       string
	done, total uint64
	line        string
}

// Progress starts a bar. If total is 0, which means unknown, no bar is drawn.
func (c *Console) Progress(label string, total uint64) *Progress {
	return &Progress{console: c, label: Shorten(oneLine(label), labelWidth), total: total}
}

func (p *Progress) Write(data []byte) (int, error) {
	p.Set(p.done + uint64(len(data)))
	return len(data), nil
}

// Set moves the bar.
func (p *Progress) Set(done uint64) {
	if p.done = done; p.console.terminal && p.total > 0 {
		percent := int(100 * min(p.done, p.total) / p.total)
		line := fmt.Sprintf("\r%s [%-*s] %3d%%", p.label, barWidth, strings.Repeat("=", percent*barWidth/100), percent)
		if line != p.line {
			p.line = line
			p.console.write(line)
		}
	}
}

// Clear takes the bar off the screen.
func (p *Progress) Clear() {
	if p.line != "" {
		p.console.write("\r\x1b[K")
	}
}

package cli

import (
	"fmt"
	"os"
	"regexp"

	"github.com/rogpeppe/go-internal/testscript"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	goCommand  = regexp.MustCompile(`(?m)^go (run|test) .*\n`)
)

// readme saves the README's shell blocks, less go run and go test, as block-1.sh and so on.
func readme(ts *testscript.TestScript, _ bool, _ []string) {
	page, err := os.ReadFile("../../README.md")
	ts.Check(err)
	saved := 0
	for _, match := range shellBlock.FindAllSubmatch(page, -1) {
		if block := goCommand.ReplaceAll(match[1], nil); len(block) > 0 {
			saved++
			ts.Check(os.WriteFile(ts.MkAbs(fmt.Sprintf("block-%d.sh", saved)), block, 0o600))
		}
	}
}

// Command projector follows an engine's log into its own view, and answers queries from it.
package main

import (
	"os"

	"github.com/assize/assize/internal/cli"
)

func main() {
	os.Exit(cli.Projector())
}

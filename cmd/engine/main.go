// Command engine serves Assize, and is its command line.
package main

import (
	"os"

	"github.com/assize/assize/internal/cli"
)

func main() {
	os.Exit(cli.Engine())
}

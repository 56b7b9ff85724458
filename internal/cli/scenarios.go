package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/scenario"
)

type testCmd struct {
	Paths []string `arg:"" name:"path" help:"Scenario files, or folders to search for them."`
}

func (*testCmd) Help() string {
	return "Scenarios run on the engine's own rules, with a virtual clock. In a folder, every .yaml, .yml and .json file is run, except protocols and anything hidden."
}

type testResult struct {
	File     string   `json:"file"`
	Passed   bool     `json:"passed"`
	Failures []string `json:"failures"`
}

func (c *testCmd) Run(a *app) error {
	var passed, failed int
	report := func(file string, failures []string) {
		verdict := "ok  "
		if len(failures) == 0 {
			passed++
		} else {
			failed++
			verdict = "FAIL"
		}
		if a.flags.JSON {
			a.out.JSON(testResult{file, len(failures) == 0, append([]string{}, failures...)})
			return
		}
		a.out.Linef("%s %s", verdict, file)
		a.out.Block(strings.Join(failures, "\n"))
	}
	for _, path := range c.Paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			testFolder(path, report)
		} else {
			in, err := a.read(path, scenario.MaxBytes)
			report(path, runScenario(in, err))
		}
	}
	if !a.flags.JSON {
		a.out.Linef("%d passed, %d failed", passed, failed)
	}
	if failed > 0 {
		return errReported
	}
	return nil
}

// testFolder runs every scenario in a folder. A folder with no scenario counts as a
// failure, so that a wrong path cannot pass.
func testFolder(folder string, report func(file string, failures []string)) {
	found := false
	err := fs.WalkDir(os.DirFS(folder), ".", func(relative string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := relative != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(relative))) {
			return nil
		}
		in, err := readFile(filepath.Join(folder, relative), scenario.MaxBytes)
		if err != nil || scenario.IsScenario(in.content) {
			found = true
			report(in.name, runScenario(in, err))
		}
		return nil
	})
	if err != nil {
		report(folder, []string{err.Error()})
	} else if !found {
		report(folder, []string{"there is no scenario file in this folder"})
	}
}

func runScenario(in input, readErr error) []string {
	if readErr != nil {
		return []string{readErr.Error()}
	}
	return scenario.Run(in.content, func(path string) ([]byte, error) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(in.name), path)
		}
		document, err := readFile(path, protocol.MaxDocumentBytes)
		return document.content, err
	})
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/htmlindex"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/parallel"
	"github.com/assize/assize/internal/quote"
)

type importCmd struct {
	People   importPeopleCmd   `cmd:"" help:"Add people and their memberships from CSV or xlsx, and print their sign-in links."`
	Subjects importSubjectsCmd `cmd:"" help:"Start a process for each file of a folder, row of a sheet, reference, or line of JSON Lines."`
}

// fileFlags say how an import reads its file.
type fileFlags struct {
	Encoding nonEmpty `placeholder:"NAME" help:"The encoding of a text file that is not Unicode, such as windows-1252 or shift_jis."`
	Sheet    nonEmpty `placeholder:"NAME" help:"The sheet to read, in a workbook that has several."`
}

func (f fileFlags) read(a *app, path string) (file bulk.File, err error) {
	if f.Encoding != "" {
		if file.Encoding, err = htmlindex.Get(string(f.Encoding)); err != nil {
			return file, usageErrorf("--encoding: %q is unknown; the names are those of web pages, such as windows-1252, macintosh, gbk or shift_jis", f.Encoding)
		}
	}
	in, err := a.read(path, bulk.MaxFileBytes)
	if err == nil && len(in.content) > bulk.MaxFileBytes {
		err = fmt.Errorf("%s is over the limit of %d MiB; split it", in.name, bulk.MaxFileBytes>>20)
	}
	file.Path, file.Content, file.Sheet = path, in.content, string(f.Sheet)
	return file, err
}

// printFindings prints warnings and then errors, each in line order. If there are errors,
// it also prints the consequence and returns errReported.
func (a *app) printFindings(path string, found bulk.Findings, consequence string) error {
	list := func(severity string, notes []bulk.Note) {
		slices.SortStableFunc(notes, func(a, b bulk.Note) int { return cmp.Compare(a.Line, b.Line) })
		for _, note := range notes {
			a.notes.Linef("%s%s: %s: %s", path, textIf(note.Line > 0, ":"+number(note.Line)), severity, a.withNames(note.Message))
		}
	}
	list("warning", found.Warnings)
	list("error", found.Problems)
	if len(found.Problems) == 0 {
		return nil
	}
	a.notes.Linef("%s. %s", quote.Count(len(found.Problems), "error"), consequence)
	return errReported
}

// inParallel calls work for each index from 0 to n-1, a few at a time, and shows a
// progress bar. It stops at the first error.
func (a *app) inParallel(ctx context.Context, label string, n int, work func(ctx context.Context, i int) error) error {
	bar := a.notes.Progress(label, uint64(n))
	defer bar.Clear()
	var mu sync.Mutex
	var done uint64
	return parallel.Each(ctx, n, func(ctx context.Context, i int) error {
		err := work(ctx, i)
		mu.Lock()
		defer mu.Unlock()
		done++
		bar.Set(done)
		return err
	})
}

// rowProblems returns the problems that a refusal found in one row. It returns nil for any
// error that would affect the other rows too.
func rowProblems(err error) (reasons []string) {
	refusal := refusalOf(err)
	if !slices.Contains([]string{"invalid_subject", "invalid_request", "too_large"}, refusal.GetReason()) {
		return nil
	}
	for _, problem := range refusal.GetProblems() {
		reasons = append(reasons, strings.TrimPrefix(describeProblem(problem), "/subject/"))
	}
	if reasons == nil {
		return []string{refusalText(err)}
	}
	return reasons
}

// refusalText returns a refusal's message without its reason.
func refusalText(err error) string {
	_, message, _ := strings.Cut(err.Error(), refusalOf(err).GetReason()+": ")
	return message
}

// showWarnings prints each distinct warning of some starts once. An entry may be nil.
func (a *app) showWarnings(started []*assizev1.StartProcessResponse) {
	warned := map[string]bool{}
	for _, res := range started {
		for _, warning := range res.GetWarnings() {
			if text := describeProblem(warning); !warned[text] {
				warned[text] = true
				a.notes.Linef("warning: %s", text)
			}
		}
	}
}

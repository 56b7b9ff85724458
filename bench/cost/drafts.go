package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/assize/assize/bench/drive"
)

const (
	draftBytes = 4 << 10
	// draftMark begins every draft, so that drafts can be found in the engine's files.
	draftMark = "This is an unfinished answer. "
	// savesEach is how often each person saves, a second apart.
	savesEach = 10
	// draftsEach is how many submitted drafts each reviewer leaves for the sweep.
	draftsEach = 20
	// sweepPatience is how many times the engine may be found quiet with drafts still in its files.
	sweepPatience = 10
)

// saveDraft saves a new text, and returns it.
func (t *trial) saveDraft(held claim) string {
	text := draftMark + randomText(draftBytes-len(draftMark))
	t.review(held, "SaveDraft", drive.Request{Draft: &drive.Draft{Rationale: text}})
	return text
}

func (t *trial) checkDraft(held claim, text string) {
	if t.review(held, "GetAssignment", drive.Request{}).Draft.Rationale != text {
		log.Fatalf("the draft on %s is not the one that was saved last", held.processID)
	}
}

func saveDrafts(t *trial, people int) {
	reviewers, claims := t.createPeople(people, "reviewer"), make([]claim, people)
	each(people, func(i int) { claims[i] = t.claimNew(reviewers[i]) })

	last, latencies := make([]string, people), make([]time.Duration, people*savesEach)
	cost, _ := t.measure(func() {
		drive.Together(people, func(i int) {
			first := time.Now().Add(time.Second * time.Duration(i) / time.Duration(people))
			for save := range savesEach {
				time.Sleep(time.Until(first.Add(time.Duration(save) * time.Second)))
				began := time.Now()
				last[i] = t.saveDraft(claims[i])
				latencies[i*savesEach+save] = time.Since(began)
			}
		})
	})
	each(people, func(i int) { t.checkDraft(claims[i], last[i]) })
	slices.Sort(latencies)
	cost.per(len(latencies), "save").report(fmt.Sprintf("%.1f times the bytes saved; p99 of a save %.1f ms",
		float64(cost.Written)/float64(len(latencies)*draftBytes), drive.QuantileMS(latencies, 0.99)))
}

func sweepDrafts(t *trial, drafts int) {
	reviewers := t.createPeople(1+drafts/draftsEach, "reviewer")
	each(drafts, func(i int) {
		held := t.claimNew(reviewers[i%len(reviewers)])
		t.saveDraft(held)
		t.pass(held)
	})
	unfinished := t.claimNew(reviewers[0])
	const kept = "The sweep must keep this draft."
	t.review(unfinished, "SaveDraft", drive.Request{Draft: &drive.Draft{Rationale: kept}})

	t.Stop()
	before := t.draftsOnDisk()
	t.launch()
	left := before
	for range sweepPatience {
		t.awaitQuiet()
		if left = t.draftsOnDisk(); left == 0 {
			break
		}
	}
	t.costSinceLaunch().per(drafts, "draft").report(fmt.Sprintf("%d copies of drafts in the files before, %d after", before, left))
	if left > 0 {
		log.Fatalf("the engine is quiet, and its files still hold %d copies of submitted drafts", left)
	}
	t.checkDraft(unfinished, kept)
}

// draftsOnDisk counts the drafts that can be read in the data directory. The API cannot tell
// whether a draft is gone, because it hides one as soon as its review is submitted.
func (t *trial) draftsOnDisk() (count int) {
	drive.Check(filepath.WalkDir(t.Data, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			count += bytes.Count(content, []byte(draftMark))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The engine has just removed it.
		}
		return err
	}))
	return count
}

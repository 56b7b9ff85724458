package main

import (
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/assize/assize/bench/drive"
)

const (
	// fewErasures is how many users, and how many files, the row erase erases.
	fewErasures = 5
	// usersForEachDraft says that one user in so many has a draft. There are as many files as drafts.
	usersForEachDraft = 10
	smallFileBytes    = 64 << 10
)

// A drafter is a reviewer who holds a seat and has a draft for it.
type drafter struct {
	person
	held  claim
	draft string
}

// A population is the users with drafts and the files that an engine holds, or a part of them.
type population struct {
	drafters []drafter
	hashes   []string
}

// populate makes users with names and tokens, drafts for some of them, and files. It returns so many
// drafters and files to erase, and others to keep. There is at least one of each in both.
func (t *trial) populate(users, erasures int) (doomed, kept population) {
	reviewers := spread(t.createPeople(max(2, users), "reviewer"), max(2, users/usersForEachDraft))
	drafters := make([]drafter, len(reviewers))
	each(len(drafters), func(i int) {
		held := t.claimNew(reviewers[i])
		drafters[i] = drafter{reviewers[i], held, t.saveDraft(held)}
	})
	erasures = min(erasures, len(drafters)/2)
	doomed.drafters, kept.drafters = split(drafters, erasures)
	doomed.hashes, kept.hashes = split(t.uploadFiles(len(drafters), smallFileBytes), erasures)
	return doomed, kept
}

// split returns count of the items, evenly spaced, and the rest.
func split[T comparable](items []T, count int) (chosen, rest []T) {
	chosen = spread(items, count)
	return chosen, slices.DeleteFunc(items, func(item T) bool { return slices.Contains(chosen, item) })
}

func (t *trial) eraseUsers(users []drafter) {
	for _, user := range users {
		t.Must(t.admin, "DirectoryService/EraseUser", drive.Request{UserID: user.id})
	}
}

func (t *trial) eraseFiles(files []material) {
	for _, file := range files {
		t.Must(t.admin, "MaterialService/EraseFile", drive.Request{SHA256: file.hash})
	}
}

// checkErased checks that the erased users and files are gone, and that the others are as they were.
func (t *trial) checkErased(users []drafter, files []material, kept population) {
	for _, user := range users {
		if got := t.user(user.id); got.ErasedAt == "" || got.Email != "" || got.DisplayName != "Erased user" {
			log.Fatalf("an erased user is %+v", got)
		}
		t.Refused("unauthenticated", user.token, "DirectoryService/GetCaller", drive.Request{})
	}
	for _, file := range files {
		if status, body := t.Call(file.path, t.admin, nil); !strings.Contains(string(body), `"erased: `) {
			log.Fatalf("reading the erased file %s gave status %d, and not the refusal erased", file.hash, status)
		}
	}
	each(len(kept.drafters), func(i int) {
		user := kept.drafters[i]
		t.checkDraft(user.held, user.draft)
		if t.user(user.id).Email == "" {
			log.Fatalf("user %s was not erased, and has lost their address", user.id)
		}
	})
	t.checkFiles(kept.hashes)
}

func eraseFew(t *trial, users int) {
	doomed, kept := t.populate(users, fewErasures)
	files := t.attach(doomed.hashes)
	userCost, userTime := t.measure(func() { t.eraseUsers(doomed.drafters) })
	fileCost, fileTime := t.measure(func() { t.eraseFiles(files) })
	t.checkErased(doomed.drafters, files, kept)
	userCost.named("users").per(len(doomed.drafters), "user").report(millisecondsEach(userTime, len(doomed.drafters)))
	fileCost.named("files").per(len(files), "file").report(fmt.Sprintf("%s, among %d files", millisecondsEach(fileTime, len(files)), len(files)+len(kept.hashes)))
}

// restartAfterErasures erases half of the users who have drafts, and half of the files.
func restartAfterErasures(t *trial, erasures int) {
	doomed, kept := t.populate(erasures*usersForEachDraft, max(1, erasures/2))
	files := t.attach(doomed.hashes)
	t.eraseUsers(doomed.drafters)
	t.eraseFiles(files)
	t.awaitQuiet()
	cost, ready := t.measureRestart()
	t.checkErased(doomed.drafters, files, kept)
	cost.per(len(doomed.drafters)+len(files), "past erasure").report(fmt.Sprintf("ready in %.2f s", ready.Seconds()))
}

package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/assize/assize/bench/drive"
)

const (
	storedFileBytes   = 1 << 20
	downloadFileBytes = 6 << 20
	// downloadsOfEach is how many downloads share a file.
	downloadsOfEach = 10
	// downloaders is how many users share the downloads, because one may use only half of the engine's transfers.
	downloaders = 5
	// gatherTime limits the wait for all downloads to begin, because an engine may make some wait for others.
	gatherTime   = 3 * time.Second
	commandPause = 20 * time.Millisecond
	// checkedFiles is how many files are read back after a restart or an erasure.
	checkedFiles = 20
)

// uploadFiles stores files of random bytes, and returns their hashes.
func (t *trial) uploadFiles(count, size int) []string {
	hashes := make([]string, count)
	each(count, func(i int) {
		content := randomBytes(size)
		hashes[i] = fmt.Sprintf("%x", sha256.Sum256(content))
		status, _, body := t.Send(t.NewRequest(http.MethodPost, "/artifacts", t.admin, bytes.NewReader(content)))
		var stored struct{ SHA256 string }
		if status != http.StatusOK || json.Unmarshal(body, &stored) != nil || stored.SHA256 != hashes[i] {
			log.Fatalf("the upload of %s gave status %d: %s", hashes[i], status, body)
		}
	})
	return hashes
}

// A material is a file that can be downloaded from a path.
type material struct{ path, hash string }

// attach starts a process whose subject has these files.
func (t *trial) attach(hashes []string) (materials []material) {
	var subject drive.Subject
	for i, hash := range hashes {
		subject.Artifacts = append(subject.Artifacts, drive.Artifact{Key: fmt.Sprint("file-", i), MediaType: "application/octet-stream", SHA256: hash})
	}
	for _, listed := range t.Must(t.admin, "MaterialService/ListMaterials", drive.Request{ProcessID: t.start(subject)}).Materials {
		if slices.Contains(hashes, listed.SHA256) {
			materials = append(materials, material{strings.TrimPrefix(listed.URI, "assize:/"), listed.SHA256})
		}
	}
	if len(materials) != len(hashes) {
		log.Fatalf("a process lists %d of its %d files", len(materials), len(hashes))
	}
	return materials
}

// download reads a file and checks its hash. It calls begun once, before it reads any of the body.
func (t *trial) download(token string, file material, begun func()) error {
	response, err := t.HTTP.Do(t.NewRequest(http.MethodGet, file.path, token, nil))
	begun()
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // The status is the error, with or without this.
		return fmt.Errorf("status %d: %s", response.StatusCode, reason)
	}
	hash := sha256.New()
	size, err := io.Copy(hash, response.Body)
	if err != nil {
		return fmt.Errorf("after %d bytes: %w", size, err)
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != file.hash {
		return fmt.Errorf("the %d bytes that arrived are not the file %s", size, file.hash)
	}
	return nil
}

// checkFiles reads some of these files back.
func (t *trial) checkFiles(hashes []string) {
	for _, file := range t.attach(spread(hashes, checkedFiles)) {
		drive.Check(t.download(t.admin, file, func() {}))
	}
}

func downloadAtOnce(t *trial, downloads int) {
	files := t.attach(t.uploadFiles(max(1, downloads/downloadsOfEach), downloadFileBytes))
	auditors := t.createPeople(downloaders, "auditor")

	failures := make([]error, downloads)
	var latencies []time.Duration
	cost, took := t.measure(func() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			// No body is read until every download has begun, so that all are under way at once.
			var begun atomic.Int64
			gathering, release := context.WithTimeout(context.Background(), gatherTime)
			defer release()
			drive.Together(downloads, func(i int) {
				failures[i] = t.download(auditors[i%downloaders].token, files[i%len(files)], func() {
					if begun.Add(1) == int64(downloads) {
						release()
					}
					<-gathering.Done()
				})
			})
		}()
		latencies = t.sendCommands(done)
	})
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	cost.report(fmt.Sprintf("%d of %d arrived whole in %.1f s; the slowest of %d commands took %.0f ms",
		downloads-len(failures), downloads, took.Seconds(), len(latencies), slices.Max(latencies).Seconds()*1e3))
	if len(failures) > 0 {
		log.Fatalf("%d downloads failed, such as: %v", len(failures), failures[0])
	}
}

// sendCommands starts processes one after another until done is closed, and returns how long each took.
func (t *trial) sendCommands(done <-chan struct{}) (latencies []time.Duration) {
	for {
		began := time.Now()
		t.start(drive.Subject{})
		latencies = append(latencies, time.Since(began))
		select {
		case <-done:
			return latencies
		case <-time.After(commandPause):
		}
	}
}

func restartWithFiles(t *trial, files int) {
	hashes := t.uploadFiles(files, storedFileBytes)
	cost, ready := t.measureRestart()
	resident := drive.ResidentKiB(t.PID())
	t.checkFiles(hashes)
	cost.report(fmt.Sprintf("%d MiB resident once quiet; ready in %.2f s", resident/1024, ready.Seconds()))
}

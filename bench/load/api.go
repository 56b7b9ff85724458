package main

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/assize/assize/bench/panel"
)

// api is the HTTP client that every product is driven with.
type api struct {
	base string
	http http.Client
}

// awaitLine waits for a file to hold one whole line.
func awaitLine(file string) string {
	for end := time.Now().Add(5 * time.Minute); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if line, ok := strings.CutSuffix(read(file), "\n"); ok {
			return line
		}
	}
	log.Fatal("the application did not start")
	return ""
}

func connect(addrFile string, clients int) *api {
	return &api{"http://" + strings.TrimPrefix(awaitLine(addrFile), "http://"), http.Client{
		Timeout:   30 * time.Second,
		Transport: &http.Transport{MaxIdleConnsPerHost: clients},
	}}
}

// call is a POST, or a GET when body is nil. It never retries.
func (a *api) call(path, token string, body any) (int, []byte) {
	method, content := http.MethodGet, io.Reader(nil)
	if body != nil {
		method, content = http.MethodPost, bytes.NewReader(panel.JSON(body))
	}
	request, err := http.NewRequest(method, a.base+path, content)
	if err != nil {
		log.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := a.http.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	reply, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		log.Fatal(err)
	}
	return response.StatusCode, reply
}

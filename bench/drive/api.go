// Package drive holds what the benchmarks share: an HTTP client, Assize's
// messages, an engine to start and stop, and readings of a process's usage.
// A function that meets an error or a wrong answer ends the program.
package drive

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

// API is the HTTP client that every product is driven with. It follows no redirect.
type API struct {
	Base string
	HTTP http.Client
}

// Check ends the program if there is an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// AwaitLine waits for a file to hold one whole line.
func AwaitLine(file string) string {
	for end := time.Now().Add(5 * time.Minute); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if line, ok := strings.CutSuffix(read(file), "\n"); ok {
			return line
		}
	}
	log.Fatal("the application did not start")
	return ""
}

// Connect waits for an address to appear in a file, and returns a client for it.
func Connect(addrFile string, clients int) *API {
	return &API{"http://" + strings.TrimPrefix(AwaitLine(addrFile), "http://"), http.Client{
		Timeout:       30 * time.Second,
		Transport:     &http.Transport{MaxIdleConnsPerHost: clients},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// NewRequest makes a request, with a bearer token unless that is empty.
func (a *API) NewRequest(method, path, token string, content io.Reader) *http.Request {
	request, err := http.NewRequest(method, a.Base+path, content)
	Check(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request
}

// Send returns the status, the headers and the whole body of the answer. It never retries.
func (a *API) Send(request *http.Request) (int, http.Header, []byte) {
	response, err := a.HTTP.Do(request)
	Check(err)
	body, err := io.ReadAll(response.Body)
	Check(errors.Join(err, response.Body.Close()))
	return response.StatusCode, response.Header, body
}

// Call is a POST of JSON, or a GET when body is nil.
func (a *API) Call(path, token string, body any) (int, []byte) {
	method, content := http.MethodGet, io.Reader(nil)
	if body != nil {
		method, content = http.MethodPost, bytes.NewReader(panel.JSON(body))
	}
	request := a.NewRequest(method, path, token, content)
	request.Header.Set("Content-Type", "application/json")
	status, _, reply := a.Send(request)
	return status, reply
}

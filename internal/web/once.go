package web

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/assize/assize/internal/gate"
)

// How many replies are kept for forms that are sent again, for how long, and up to what size.
const (
	maxKeptReplies = 1024
	keptReplyLife  = time.Minute
	maxKeptBytes   = 64 << 10
)

// formKey identifies one form, as one browser sent it.
type formKey [sha256.Size]byte

// A keptReply is the reply to a form. It is complete once done is closed.
type keptReply struct {
	done   chan struct{}
	status int
	header http.Header
	body   bytes.Buffer
	err    error
}

func (k *keptReply) Header() http.Header         { return k.header }
func (k *keptReply) WriteHeader(status int)      { k.status = status }
func (k *keptReply) Write(p []byte) (int, error) { return k.body.Write(p) }

// once is for a handler whose command would act again if it were repeated. A form that comes twice, as
// from a double click, runs it once and gets the same reply. The template "once" gives each
// form a random value, so that two forms with the same content are not taken for one.
func (s *site) once(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.PostFormValue("once") == "" {
			return handle(w, r)
		}
		key := formKey(sha256.Sum256([]byte(r.Header.Get("Cookie") + "\n" + r.URL.Path + "\n" + r.PostForm.Encode())))
		reply := &keptReply{done: make(chan struct{}), status: http.StatusOK, header: http.Header{}}
		if first, repeated, _ := s.replies.PeekOrAdd(key, reply); repeated {
			reply = first
		} else {
			s.keep(key, reply, handle, r)
		}
		if <-reply.done; reply.err != nil {
			return reply.err
		}
		maps.Copy(w.Header(), reply.header.Clone())
		w.WriteHeader(reply.status)
		_, _ = w.Write(reply.body.Bytes()) // fails only if the browser has gone
		return nil
	}
}

// keep runs a handler and stores its reply. The handler is not cancelled with the request, because a
// browser abandons its first request when it sends the second.
func (s *site) keep(key formKey, reply *keptReply, handle handler, r *http.Request) {
	defer close(reply.done)
	time.AfterFunc(keptReplyLife, func() { s.replies.Remove(key) })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), gate.CallTimeout)
	defer cancel()
	reply.err = errors.New("the first request with this form failed") // which stays if the handler panics
	reply.err = handle(reply, r.WithContext(ctx))
	if reply.err != nil || reply.status >= http.StatusBadRequest || reply.body.Len() > maxKeptBytes {
		s.replies.Remove(key)
	}
}

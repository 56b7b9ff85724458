package signing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/metrics"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/quote"
)

const (
	witnessTimeout = 5 * time.Second
	// graceTime is how long the other witnesses have, once enough have cosigned.
	graceTime = 2 * time.Second
	// silencePause is how long a witness that timed out is left alone, so that it does not hold up every round.
	silencePause = 20 * time.Second
	// maxTries bounds how often a checkpoint is sent again because the witness has seen another.
	maxTries      = 3
	maxReplyBytes = 64 << 10
	// remindInterval is how often a failure that lasts is logged again.
	remindInterval = 10 * time.Minute
)

// CheckPolicy fails unless an engine could ask every witness of a policy.
func CheckPolicy(policy *publiclog.Policy) error {
	if len(policy.Witnesses) == 0 {
		return errors.New("it names no witness")
	}
	for _, witness := range policy.Witnesses {
		if address, err := url.Parse(witness.URL); err != nil || address.Host == "" || (address.Scheme != "https" && address.Scheme != "http") {
			return fmt.Errorf("the witness %s needs an http or https URL after its key", witness.Name)
		}
	}
	return nil
}

// A panel asks the witnesses of a policy, by c2sp.org/tlog-witness.
type panel struct {
	policy    *publiclog.Policy
	witnesses []*witness
	client    *http.Client
	view      *projection.View
	logger    *slog.Logger
}

type witness struct {
	publiclog.Witness
	// origin and size are those of the last checkpoint that it is known to have cosigned.
	origin string
	size   int64
	// result is the metric's word for how the last request went.
	result               string
	loggedAt, timedOutAt time.Time
}

func newPanel(policy *publiclog.Policy, view *projection.View, logger *slog.Logger) *panel {
	p := &panel{policy: policy, view: view, logger: logger, client: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, named := range policy.Witnesses {
		p.witnesses = append(p.witnesses, &witness{Witness: named})
	}
	return p
}

// A refusedError is a witness's answer that it will not cosign.
type refusedError struct{ why string }

func (e refusedError) Error() string { return e.why }

func errForked(how string) error {
	return refusedError{how + ", so commits were lost or changed, as by a restore; to go on as a new log, run `engine new-origin`"}
}

// errOvertaken means that the witness has cosigned a later checkpoint of this log, for another engine.
var errOvertaken = errors.New("the witness has seen a later checkpoint")

// ask sends a checkpoint to every witness at once, and returns it with their cosignatures.
func (p *panel) ask(ctx context.Context, checkpoint *publiclog.Checkpoint) (cosigned *publiclog.Checkpoint, byAll, overtaken bool) {
	type reply struct {
		line string
		err  error
	}
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := func() { cancel(context.DeadlineExceeded) }
	defer time.AfterFunc(witnessTimeout, timeout).Stop()
	replies, asked := make(chan reply), slices.DeleteFunc(slices.Clone(p.witnesses), func(w *witness) bool { return time.Since(w.timedOutAt) < silencePause })
	for _, w := range asked {
		go func() {
			line, err := p.cosign(limited, w, checkpoint)
			if ctx.Err() == nil {
				p.report(w, err)
			}
			replies <- reply{line, err}
		}()
	}
	cosigned, byAll = new(*checkpoint), len(asked) == len(p.witnesses)
	for range asked {
		got := <-replies
		cosigned.Note, byAll, overtaken = cosigned.Note+got.line, byAll && got.err == nil, overtaken || errors.Is(got.err, errOvertaken)
		if p.policy.Check(new(*cosigned)) == nil {
			defer time.AfterFunc(graceTime, timeout).Stop()
		}
	}
	return cosigned, byAll, overtaken
}

// report counts how a request went, and logs a change.
func (p *panel) report(w *witness, err error) {
	result := metrics.OK
	if _, refused := errors.AsType[refusedError](err); refused {
		result = "refused"
	} else if errors.Is(err, errOvertaken) {
		return
	} else if err != nil {
		result = "silent"
	}
	if metrics.WitnessRequest(w.Name, result); errors.Is(err, context.DeadlineExceeded) {
		w.timedOutAt = time.Now()
	}
	if result == w.result && (err == nil || time.Since(w.loggedAt) < remindInterval) {
		return
	}
	switch w.result, w.loggedAt = result, time.Now(); result {
	case metrics.OK:
		p.logger.Info("a witness cosigns the log", "witness", w.Name)
	case "refused":
		p.logger.Error("a witness refuses to cosign the log", "witness", w.Name, "cause", err)
	default:
		p.logger.Warn("a witness is silent; it will be asked again", "witness", w.Name, "cause", err)
	}
}

// cosign returns a witness's cosignature line. The witness says in a conflict which size it last saw.
func (p *panel) cosign(ctx context.Context, w *witness, checkpoint *publiclog.Checkpoint) (string, error) {
	if w.origin != checkpoint.Origin || w.size > checkpoint.N {
		w.origin, w.size = checkpoint.Origin, 0
	}
	for range maxTries {
		status, reply, err := p.post(ctx, w, checkpoint)
		if err != nil {
			return "", err
		}
		seen, unreadable := strconv.ParseInt(strings.TrimSpace(reply), 10, 64)
		switch {
		case status == http.StatusOK:
			w.size = checkpoint.N
			line, err := w.Cosignature(checkpoint, reply)
			if err != nil {
				err = refusedError{err.Error()}
			}
			return line, err
		case status != http.StatusConflict || unreadable != nil || seen < 0 || seen == w.size:
			return "", explain(status, checkpoint)
		case seen > checkpoint.N:
			return "", p.explainAhead(ctx, seen)
		}
		w.size = seen
	}
	return "", errOvertaken
}

func (p *panel) post(ctx context.Context, w *witness, checkpoint *publiclog.Checkpoint) (status int, reply string, err error) {
	proof, err := checkpoint.ProveExtends(w.size, p.view.Tree.Tiles(ctx))
	if err != nil {
		return 0, "", err
	}
	body := fmt.Sprintf("old %d\n", w.size)
	for _, hash := range proof {
		body += hash.String() + "\n"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(w.URL, "/")+"/add-checkpoint", strings.NewReader(body+"\n"+checkpoint.Note))
	if err != nil {
		return 0, "", err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	return response.StatusCode, string(text), err
}

func explain(status int, checkpoint *publiclog.Checkpoint) error {
	switch status {
	case http.StatusConflict, http.StatusUnprocessableEntity:
		return errForked("the log does not extend what it cosigned before")
	case http.StatusNotFound, http.StatusForbidden:
		key, _ := publiclog.NoteKey(checkpoint.Origin, checkpoint.SignedBy) // it has just signed
		return refusedError{fmt.Sprintf("it does not know this log or its key (status %d); check its URL, and have its operator add %s", status, key)}
	}
	return fmt.Errorf("it answered with status %d", status)
}

// explainAhead says why a witness has seen more commits than were sent: either another engine has
// shown it newer ones, or the log has lost some.
func (p *panel) explainAhead(ctx context.Context, seen int64) error {
	if err := p.view.SyncBoard(ctx); err != nil {
		return err
	}
	if size := p.view.Tree.Head().N; seen > size {
		return errForked(fmt.Sprintf("it has cosigned %s, and the log has %d", quote.Count(seen, "commit"), size))
	}
	return errOvertaken
}

package servertest

import (
	"fmt"
	"net/http"
)

const (
	// ModelThinking is what a fake model thinks before it replies.
	ModelThinking = "private musings"
	// ModelName is what a fake model calls itself, whichever was asked for.
	ModelName = "stand-in-1"
)

// ModelSays returns a fake provider that streams a text, and stops for a reason. With no reason, the stream breaks off.
func ModelSays(text, stop string) http.HandlerFunc { return modelStreams(text, stop, "null") }

// ModelRefuses returns a fake provider whose model refuses, in one of the provider's categories.
func ModelRefuses(category string) http.HandlerFunc {
	return modelStreams("No.", "refusal", fmt.Sprintf(`{"type":"refusal","category":%q,"explanation":"It could do harm."}`, category))
}

func modelStreams(text, stop, stopDetails string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(kind, members string, args ...any) {
			_, _ = fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fmt.Sprintf(members, args...))
		}
		send("message_start", `,"message":{"id":"msg_1","type":"message","role":"assistant","model":%q,"content":[],"usage":{"input_tokens":120,"output_tokens":1}}`, ModelName)
		send("content_block_start", `,"index":0,"content_block":{"type":"thinking","thinking":""}`)
		send("content_block_delta", `,"index":0,"delta":{"type":"thinking_delta","thinking":%q}`, ModelThinking)
		send("content_block_stop", `,"index":0`)
		send("ping", "")
		send("content_block_start", `,"index":1,"content_block":{"type":"text","text":""}`)
		for _, piece := range text {
			send("content_block_delta", `,"index":1,"delta":{"type":"text_delta","text":%q}`, string(piece))
		}
		if stop != "" {
			send("content_block_stop", `,"index":1`)
			send("message_delta", `,"delta":{"stop_reason":%q,"stop_details":%s},"usage":{"output_tokens":45}`, stop, stopDetails)
			send("message_stop", "")
		}
	}
}
